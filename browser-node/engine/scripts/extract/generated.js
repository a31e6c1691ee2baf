// Reads the content that CSS generates in `::before`, `::after` and `::marker`.

/** @typedef {{ text: string, isIcon: boolean, isSeparate: boolean, style: CSSStyleDeclaration }} GeneratedContent */

const CONTENT_TOKEN_PATTERN = /"((?:[^"\\]|\\.)*)"|(counters?)\(([^,)]+)(?:, "((?:[^"\\]|\\.)*)")?(?:, ([\w-]+))?\)|[\w-]+\((?:"(?:[^"\\]|\\.)*"|[^)])*\)|[\w-]+|\//gs;
const PRIVATE_USE_PATTERN = /\p{Co}/u;
/** Bullets, arrows, rules and anchor symbols, which only separate or decorate the text. */
const DECORATION_PATTERN = /^(?:[\s\p{Cf}#¶§|/\\>‹›«»•·‣⁃∙⋅◦_❯❮⌄⌃🔗\u2190-\u21ff\u2500-\u25ff\u27a0-\u27bf\u2b00-\u2b4f]|\ufe0e|\ufe0f)*$/u;

/** @param {string} source */
const unescapeCssString = (source) => source.replace(/\\(?:([\da-f]{1,6}) ?|(.))/gis, (_match, hex, character) => character ?? String.fromCodePoint(Math.min(parseInt(hex, 16), 0x10ffff)));

/** The state of one extraction. */
class GeneratedContentReader {
  #counters;

  /** @param {CounterResolver} counters */
  constructor(counters) {
    this.#counters = counters;
  }

  /**
   * @param {Visibility} visibility
   * @param {"::before" | "::after" | "::marker"} pseudoElement
   * @returns {GeneratedContent | null}
   */
  readContent(visibility, pseudoElement) {
    const { element } = visibility;
    if (visibility.isPlain) return null;
    const style = getComputedStyle(element, pseudoElement);
    const { content } = style;
    if (content === "none" || content === "normal" || content === "" || FIELD_TAGS.has(element.localName) || element.localName === "img") return null;
    if (!isVisible(visibility) || !isPseudoElementVisible(style)) return null;
    const { text, alternative, hasImage } = this.#evaluateContent(content, element, pseudoElement, style);
    const isIconFont = /icon|awesome|symbols/i.test(style.fontFamily.split(",")[0]);
    const isIcon = hasImage || PRIVATE_USE_PATTERN.test(text) || (text.trim() === "" ? getBackgroundImage(style) !== "" : isIconFont);
    const isSeparate = style.position === "absolute" || !isInlineDisplay(style.display) || hasHorizontalSpacing(style);
    if (isIcon) return { text: alternative, isIcon, isSeparate, style };
    if (isTransparent(style.color)) return null;
    const isLineNumber = /^\W*\d+\W*$/.test(text) && isMonospace(style) && (content.includes("counter") || style.userSelect === "none" || element.textContent.trim() === "" || isSeparate);
    if (isLineNumber) return null;
    // A triangle or an arrow before a number is its sign.
    const isTrend = /^\s*[▲▼▴▾↑↓]\s*$/.test(text) && /^\s*\p{Sc}?\d[\d\s.,%]*$/u.test(element.textContent);
    const isBullet = pseudoElement !== "::after" && /^\s*[-–—*]\s*$/.test(text) && element.localName === "li";
    const isCellValue = isCellBox(visibility) && element.textContent.trim() === "" && text.trim() !== "";
    const isDecoration = !isTrend && !isCellValue && (isBullet || DECORATION_PATTERN.test(text)) && !(text === "/" && /^\d/.test(element.textContent));
    return { text: isDecoration ? text.replace(/\p{Cf}/gu, "") && " " : text, isIcon, isSeparate: isSeparate && !isDecoration, style };
  }

  /**
   * @param {string} content The computed value of `content`, in which `attr()` is already resolved.
   * @param {Element} element
   * @param {string} pseudoElement
   * @param {CSSStyleDeclaration} style
   */
  #evaluateContent(content, element, pseudoElement, style) {
    const texts = [""];
    let hasImage = false;
    for (const [token, string, counterFunction, name, separator, counterStyle] of content.slice(0, 10_000).matchAll(CONTENT_TOKEN_PATTERN)) {
      let text = "";
      if (token === "/") {
        texts.push("");
      } else if (string !== undefined) {
        text = unescapeCssString(string);
      } else if (counterFunction) {
        const values = this.#counters.getValues(element, pseudoElement, name).map((value) => formatOrdinal(value, counterStyle ?? ""));
        text = (counterFunction === "counter" ? values.at(-1) : values.join(unescapeCssString(separator ?? ""))) ?? "0";
      } else if (token === "open-quote" || token === "close-quote") {
        text = style.quotes === "none" ? "" : token === "open-quote" ? "“" : "”";
      } else {
        hasImage ||= token.endsWith(")");
      }
      texts[texts.length - 1] += text;
    }
    return { text: texts[0], alternative: texts[1] ?? "", hasImage };
  }
}

/** @param {CSSStyleDeclaration} style */
function isPseudoElementVisible(style) {
  if (style.display === "none" || style.visibility !== "visible" || style.opacity === "0" || isFullyClipped(style)) return false;
  const hasZeroSize = (parseFloat(style.width) <= 1 || parseFloat(style.height) <= 1) && style.overflowX !== "visible";
  const isFarOffscreen = [style.left, style.top, style.textIndent].some((offset) => parseFloat(offset) <= -999);
  return !hasZeroSize && !isFarOffscreen && parseFloat(style.fontSize) >= 1 && !/^matrix\((0, 0,|[^,]+, 0, 0, 0,)/.test(style.transform);
}
