// Recognizes code blocks, their languages and their line numbers.

const MAX_GUTTER_WIDTH_PX = 140;

/** @param {CSSStyleDeclaration} style */
const isMonospace = (style) => /mono|courier|consolas|menlo/i.test(style.fontFamily);

/** @param {CSSStyleDeclaration} style */
const hasCodeStyle = (style) => /^(pre|break-spaces|nowrap)/.test(style.whiteSpace) && isMonospace(style);

/** @param {Element} block */
function detectCodeLanguage(block) {
  const candidates = [block.querySelector("code"), block, block.parentElement, block.parentElement?.parentElement];
  const hints = candidates.map((candidate) => `lang-${candidate?.getAttribute("data-language") ?? ""} ${candidate?.getAttribute("class")}`);
  return /\b(?:language|lang|highlight(?:-source)?)-([\w+#]{1,20})/.exec(hints.join(" "))?.[1] ?? "";
}

/**
 * Whether `element` is a code block. Code viewers may also use one child element or table row for each line.
 * @param {Element} element
 * @param {Visibility} visibility
 */
function isCodeBlock(element, { name, display, style, isPlaceholder }) {
  if (name === "pre") return true;
  if (isPlaceholder || isInlineDisplay(display)) return false;
  const isCodeLine = (/** @type {Element | null} */ line) => {
    const code = line?.localName === "tr" && /^\d*$/.test(line.firstElementChild?.textContent.trim() ?? "") ? line.lastElementChild : line;
    const lineStyle = code && code.localName !== "pre" && getComputedStyle(code);
    return !!lineStyle && lineStyle.whiteSpace !== "nowrap" && hasCodeStyle(lineStyle);
  };
  const hasOnlyCodeLines = () => element.childElementCount > 1 && isCodeLine(element.firstElementChild) && Array.from(element.children).every(isCodeLine);
  // With `nowrap`, only an editor's indentation with no-break spaces tells code from a label.
  const isCode = hasCodeStyle(style) && (style.whiteSpace !== "nowrap" || (element.childElementCount > 1 && element.textContent.includes("\u00a0")));
  return isCode || (display !== "table-row" && hasOnlyCodeLines());
}

/**
 * Whether the first text in `element` is styled as code.
 * @param {Element} element
 */
function startsWithCode(element) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  let node = walker.nextNode();
  while (node && node.nodeValue?.trim() === "") node = walker.nextNode();
  const textParent = node?.parentElement ?? element;
  // Inline `code` in a data table is not a listing.
  const isInlineCode = textParent.closest("code, tt, kbd, samp") !== null && !textParent.closest("pre") && !hasCodeStyle(getComputedStyle(element));
  return !isInlineCode && hasCodeStyle(getComputedStyle(textParent));
}

/** @param {Element} cell */
const hasColumnHeaders = (cell) => Boolean(cell.closest("table")?.rows[0]?.querySelector("th + th"));

/** @param {Element} element */
function isBeforeCode(element) {
  let code = element.nextElementSibling;
  // A diff has two columns of numbers.
  for (let count = 0; count < 3 && code?.nextElementSibling && !/\p{L}/u.test(code.textContent); count++) code = code.nextElementSibling;
  return code !== null && startsWithCode(code);
}

/**
 * Returns the number that `element` holds as its only text, or `NaN`.
 * @param {Element | null | undefined} element
 */
const parseLineNumber = (element) => Number(/^\s*(\d{1,7})[\s.:|]*$/.exec(element?.textContent.slice(0, 20) ?? "")?.[1]);

/**
 * Whether the element is one line's number, or a column of them, beside code.
 * @param {Visibility} visibility
 * @param {boolean} startsLine Whether no text precedes the element on its line.
 */
function isGutter(visibility, startsLine) {
  const { element, style, rect, parent } = visibility;
  if (!parent || !(rect ? rect.width < MAX_GUTTER_WIDTH_PX : startsLine)) return false;
  const { firstChild } = element;
  if (firstChild instanceof Text && /[a-z]/i.test(firstChild.data)) return false;
  const text = element.textContent;
  // CSS generates the number, if there is one.
  if (text === "" && visibility.display === "table-cell" && startsLine) return !element.querySelector("img, svg, input") && isBeforeCode(element) && !hasColumnHeaders(element);
  if (!/^[^\p{L}]*$/u.test(text) || !/\d/.test(text)) return false;
  const lineNumber = parseLineNumber(element);
  const isSingleLine = !Number.isNaN(lineNumber);
  // In code that is unselectable as a whole, a number is part of the code.
  if (isSingleLine && startsLine && style.userSelect === "none" && parent.style.userSelect !== "none" && (isMonospace(parent.style) || isBeforeCode(element))) return true;
  if (!rect || !(element instanceof HTMLElement)) return false;
  const isOverlaidOnCode = style.position === "absolute" && element.previousElementSibling !== null && startsWithCode(element.previousElementSibling);
  if (!isOverlaidOnCode && !isBeforeCode(element)) return false;
  const numbers = (element.innerText.match(/\d+/g) ?? []).map(Number).sort((a, b) => a - b);
  if (numbers.length > 1) {
    const isColumn = rect.height > parseFloat(style.fontSize) * 1.8;
    return isColumn && numbers.filter((number, index) => number === numbers[index - 1] + 1).length >= 0.7 * (numbers.length - 1);
  }
  if (numbers.length === 0 || hasColumnHeaders(element)) return false;
  const index = Array.prototype.indexOf.call(parent.element.children, element);
  const [previousLine, nextLine] = [parent.element.previousElementSibling, parent.element.nextElementSibling];
  const isInSequence = parseLineNumber(previousLine?.children[index]) === numbers[0] - 1 || parseLineNumber(nextLine?.children[index]) === numbers[0] + 1;
  return isInSequence || (numbers[0] === 1 && (element.ariaHidden === "true" || element.nextElementSibling?.querySelector("pre") instanceof Element));
}

/**
 * Whether a block without text is one blank line of code.
 * @param {Visibility} visibility
 */
function isBlankCodeLine({ rect, style, display, element }) {
  if (!rect || rect.height < 8 || rect.height > 40 || rect.width < 30 || isInlineDisplay(display) || display === "table-cell") return false;
  const code = display === "table-row" && element.lastElementChild;
  return hasCodeStyle(code ? getComputedStyle(code) : style);
}
