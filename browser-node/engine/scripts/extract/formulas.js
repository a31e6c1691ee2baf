// Gives formulas as TeX: their source if the page has it, and otherwise a conversion of their MathML structure.

const MAX_FORMULA_DEPTH = 60;
const MATH_KIND_PATTERN = /^(math|semantics|texatom|inferredmrow|none|m(i|n|o|s|text|space|row|style|padded|phantom|error|action|frac|sqrt|root|fenced|enclose|su[bp]|subsup|under|over|underover|multiscripts|prescripts|table|tr|labeledtr|td))$/;
const TEX_FUNCTION_PATTERN = /^((arc)?(sin|cos|tan)h?|cot|sec|csc|exp|ln|log|lim|max|min|sup|inf|det|gcd|arg|deg|dim|ker)$/;
/** @type {Record<string, string>} */
const TEX_BY_CHARACTER = { "−": "-", "′": "'", "∑": "\\sum ", "∏": "\\prod ", "∫": "\\int ", "\\": "\\backslash ", "\u00a0": " " };
/** @type {Record<string, string>} */
const TEX_ACCENTS = { "^": "hat", "ˆ": "hat", "¯": "overline", "‾": "overline", "―": "overline", "~": "tilde", "˜": "tilde", "→": "vec", "\u20d7": "vec", "˙": "dot", "¨": "ddot", "⏞": "overbrace" };
/** @type {Record<string, string>} The delimiter that each top piece of a stretched one belongs to. */
const DELIMITERS_BY_PIECE = { "⎛": "(", "⎞": ")", "⎡": "[", "⎤": "]", "⎧": "{", "⎫": "}" };

/**
 * Returns the TeX of `element`, or `undefined` if it is not a formula.
 * @param {Element} element
 */
function getFormula(element) {
  const name = element.localName;
  let tex;
  if (name === "img") {
    tex = getImageFormula(element);
  } else if (name === "math" || name === "mjx-container" || (name === "svg" && element.querySelector(":scope > g > [data-mml-node=math]"))) {
    const math = name === "math" ? element : (element.querySelector("math") ?? element.querySelector("mjx-math, [data-mml-node=math]"));
    tex = element.querySelector(":is(mjx-math, [data-mml-node=math])[data-latex]")?.getAttribute("data-latex") ?? (math && getMathSource(math));
  } else if ((name === "span" || name === "div") && element.getAttribute("class")?.startsWith("katex")) {
    const math = element.classList.contains("katex") && element.querySelector("math");
    tex = math && getMathSource(math);
  } else if ((name === "span" || name === "div") && element.id.endsWith("-Frame")) {
    tex = getMathJax2Source(element);
  }
  return (tex && tex.trim().replace(/^\{\\(?:display|text)style\s(.*)\}$/s, "$1").replace(/\s+/g, " ").trim()) || undefined;
}

/** @param {Element} math */
function getMathSource(math) {
  const annotation = math.querySelector("annotation[encoding*=tex i]")?.textContent;
  const altText = math.getAttribute("alttext") ?? "";
  return annotation?.trim() || (/[\\^_]/.test(altText) ? altText : convertMathToTex(math, 0));
}

/**
 * MathJax 2 keeps each formula's source in a script, whose ID is that of `frame` without its suffix.
 * @param {Element} frame
 */
function getMathJax2Source(frame) {
  const script = document.getElementById(frame.id.slice(0, -"-Frame".length));
  if (!(script instanceof HTMLScriptElement) || !script.type.startsWith("math/")) return undefined;
  if (script.type.startsWith("math/tex")) return script.text;
  const markup = frame.getAttribute("data-mathml") || script.text;
  const math = frame.querySelector("math") ?? new DOMParser().parseFromString(markup, "text/html").querySelector("math");
  return math ? getMathSource(math) : script.text;
}

/** @param {Element} image */
function getImageFormula(image) {
  const altText = (image.getAttribute("alt") ?? "").trim();
  const hasMathClass = /(^|[\s_-])(math|(la)?tex|formula(inl|dsp)?|equation)([\s_-]|$)/i.test(`${image.className} ${image.parentElement?.getAttribute("class")}`);
  if (altText && (hasMathClass || /(^|[^\w:.\\])\\[a-zA-Z]{2,}|[\^_]\{|^\$.+\$$/.test(altText))) {
    return altText.replace(/^(?:\$\$?|\\[([])(.+?)(?:\$\$?|\\[)\]])$/s, "$1");
  }
  // Rendering services take the source in the URL.
  const [, path = "", query = ""] = /^([^?]*)\?(.*)$/s.exec(image.getAttribute("src")?.slice(0, 4000) ?? "") ?? [];
  const parameters = new URLSearchParams(query);
  if (parameters.get("cht") === "tx") return parameters.get("chl");
  if (!/latex|math|equation|\btex\b/i.test(path)) return undefined;
  const wholeQuery = /latex$|\.image$|tex\.cgi$/.test(path) ? new URLSearchParams(`q=${query.replaceAll("&space;", " ").replaceAll("+", "%2B").replaceAll("&", "%26")}`).get("q") : null;
  return ["latex", "tex", "math", "formula"].map((name) => parameters.get(name)).find(Boolean) ?? wholeQuery;
}

/**
 * Returns the MathML element that `element` is, or that it renders in MathJax's HTML or SVG output.
 * @param {Element} element
 */
const getMathKind = (element) => (element.getAttribute("data-mml-node") ?? element.localName.replace(/^mjx-/, "")).toLowerCase();

/** @param {Element} element */
const isMathJaxOutput = (element) => element.localName.startsWith("mjx-") || element instanceof SVGElement;

/**
 * @param {Element} element
 * @param {number} depth
 * @returns {Element[]}
 */
function listMathChildren(element, depth) {
  if (depth > MAX_FORMULA_DEPTH) return [];
  return Array.from(element.children).flatMap((child) => {
    if (MATH_KIND_PATTERN.test(getMathKind(child))) return [child];
    return child.localName.startsWith("annotation") || child.localName === "mjx-surd" ? [] : listMathChildren(child, depth + 1);
  });
}

/** @param {Element} token */
function getTokenText(token) {
  const glyphs = token.textContent.trim() === "" ? Array.from(token.querySelectorAll("[data-c], [class*=mjx-c]")) : [];
  const codePoints = glyphs.map((glyph) => parseInt(glyph.getAttribute("data-c") ?? /mjx-c([\dA-F]+)/.exec(glyph.getAttribute("class") ?? "")?.[1] ?? "", 16));
  const text = glyphs.length > 0 ? String.fromCodePoint(...codePoints.filter((codePoint) => codePoint >= 0 && codePoint <= 0x10ffff)) : token.textContent;
  // MathJax writes variables in the Mathematical Italic block.
  return (DELIMITERS_BY_PIECE[text[0]] ?? text).replace(/[\u{1d434}-\u{1d467}\u{1d6e2}-\u{1d71b}\u210e]/gu, (letter) => letter.normalize("NFKC"));
}

/** @param {string} text */
const escapeTex = (text) => text.replace(/[\u2061-\u2064]/g, "").replace(/[{}%#&_$−′∑∏∫\\\u00a0]/g, (character) => TEX_BY_CHARACTER[character] ?? `\\${character}`);

/**
 * Returns the children of `element` in MathML's order. MathJax's output has them in the order in which it draws them.
 * @param {Element} element
 * @param {string} kind
 * @param {number} depth
 */
function listOperands(element, kind, depth) {
  let operands = listMathChildren(element, depth);
  if (!isMathJaxOutput(element)) return operands;
  if (kind === "msqrt" || kind === "mroot") {
    operands = operands.filter((operand) => getMathKind(operand) !== "mo" || !/^[√⎷\ue000-\ue001]/.test(getTokenText(operand)));
    if (kind === "mroot") sortByKey(operands, (operand) => -operand.getBoundingClientRect().left);
  } else if (/^(mover|munderover|msubsup)$/.test(kind)) {
    const base = operands.find((operand) => operand.parentElement?.localName === "mjx-base") ?? operands[0];
    const scripts = operands.filter((operand) => operand !== base);
    operands = [base, ...sortByKey(scripts, (script) => -script.getBoundingClientRect().bottom)].filter(Boolean);
  }
  return operands;
}

/**
 * @param {Element} element
 * @param {number} depth
 * @returns {string}
 */
function convertMathToTex(element, depth) {
  const kind = getMathKind(element);
  if (/^m(i|n|o|s|text)$/.test(kind)) {
    const text = kind === "mtext" ? getTokenText(element) : getTokenText(element).trim();
    if (TEX_FUNCTION_PATTERN.test(text)) return `\\${text} `;
    if (kind === "mtext") return text.trim() ? `\\text{${escapeTex(text)}}` : " ";
    return kind === "mi" && /^\p{L}{2,}$/u.test(text) ? `\\mathrm{${text}}` : escapeTex(text);
  }
  const operands = listOperands(element, kind, depth);
  const parts = operands.map((operand) => convertMathToTex(operand, depth + 1));
  const [first = "", second = "", third = ""] = parts.map((part) => part.trim());
  const base = /^(\\[a-zA-Z]+(\{\w+\})?|[\d.]+|.|\([^()]*\))$/u.test(first) ? first : `{${first}}`;
  switch (kind) {
    case "mfrac":
      return /^0[a-z]*$/.test(element.getAttribute("linethickness") ?? "") ? `{${first} \\atop ${second}}` : `\\frac{${first}}{${second}}`;
    case "msqrt":
      return `\\sqrt{${parts.join("") || element.textContent}}`;
    case "mroot":
      return `\\sqrt[${second}]{${first}}`;
    case "mover":
    case "msup": {
      const accent = kind === "mover" && TEX_ACCENTS[second];
      return accent ? `\\${accent}{${first}}` : `${base}^{${second}}`;
    }
    case "munder":
    case "msub":
      return `${base}_{${second}}`;
    case "munderover":
    case "msubsup":
      return `${base}_{${second}}^{${third}}`;
    case "mmultiscripts": {
      const prescriptIndex = operands.findIndex((operand) => getMathKind(operand) === "mprescripts");
      const formatScripts = (/** @type {string[]} */ scripts) => scripts.map((script, index) => script && `${index % 2 ? "^" : "_"}{${script}}`).join("");
      if (prescriptIndex < 0) return base + formatScripts(parts.slice(1));
      return `{}${formatScripts(parts.slice(prescriptIndex + 1))}${base}${formatScripts(parts.slice(1, prescriptIndex))}`;
    }
    case "mfenced": {
      const separator = (element.getAttribute("separators") ?? ",").trim().slice(0, 1);
      return escapeTex(element.getAttribute("open") ?? "(") + parts.join(separator) + escapeTex(element.getAttribute("close") ?? ")");
    }
    case "mtable":
      return `\\begin{matrix}${parts.join(" \\\\ ")}\\end{matrix}`;
    case "mtr":
    case "mlabeledtr":
      return parts.join(" & ");
    case "menclose":
      return /strike/.test(element.getAttribute("notation") ?? "") ? `\\cancel{${parts.join("")}}` : parts.join("");
    case "mphantom":
    case "mspace":
      return " ";
    case "maction":
      return first;
    default:
      // Two adjacent numbers must not read as one.
      return parts.length > 0 ? parts.reduce((tex, part) => tex + (/\d$/.test(tex) && /^\d/.test(part) ? "\\," : "") + part) : element.textContent.trim();
  }
}
