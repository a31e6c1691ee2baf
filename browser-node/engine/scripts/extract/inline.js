// Decides how adjacent pieces of text read together: powers, footnote marks, fractions, prices and drop caps.

/**
 * @typedef {object} InlineNotation
 * @property {string} prefix Replaces the white space before the text.
 * @property {string} [suffix] Written at the end of `element`.
 * @property {Element} [element]
 */

const CURRENCY_SOURCE = String.raw`(?:\p{Sc}|(?<!\p{L})(?:kr|zł|Kč|Ft|lei|Rs|CHF|USD|EUR|GBP|CAD|AUD|SEK|NOK|DKK|PLN)\.?(?!\p{L}))`;
const LEADING_CURRENCY_PATTERN = new RegExp(String.raw`${CURRENCY_SOURCE}\s?\d[\d\s.,']*$`, "u");
const TRAILING_CURRENCY_PATTERN = new RegExp(String.raw`^\s*${CURRENCY_SOURCE}`, "u");
const LONE_CURRENCY_PATTERN = new RegExp(String.raw`(^|\s)[-−+]?[A-Z]{0,2}\p{Sc}$`, "u");
const ALPHANUMERIC_PATTERN = /[\p{L}\p{N}]/u;

/**
 * Whether a box has a horizontal margin or padding of at least 3 px, as tags and menu items do.
 * @param {CSSStyleDeclaration} style
 */
const hasHorizontalSpacing = (style) => [style.marginLeft, style.marginRight, style.paddingLeft, style.paddingRight].some((spacing) => parseFloat(spacing) >= 3);

/**
 * Returns the start of the text that follows `element`.
 * @param {Element} element
 */
function getFollowingText(element) {
  let text = "";
  for (let [node, depth] = [/** @type {Node | null} */ (element), 0]; node && text.trim() === "" && depth < 3; [node, depth] = [node.parentNode, depth + 1]) {
    for (let sibling = node.nextSibling; sibling && text.trim() === ""; sibling = sibling.nextSibling) text += sibling.nodeType === Node.COMMENT_NODE ? "" : sibling.textContent;
    if (node.parentElement && !isInlineDisplay(getComputedStyle(node.parentElement).display)) break;
  }
  return text.slice(0, 20);
}

/** @param {Visibility} box */
const mayAddGap = ({ display, style }) => display === "inline-block" || style.paddingLeft !== "0px";

/**
 * Returns the horizontal distance from the text of `previous` to that of `current`, or `NaN` if they are on different lines.
 * @param {Visibility} previous
 * @param {Visibility} current
 */
function measureGap(previous, current) {
  const [before, after] = [previous, current].map(({ element }) => {
    const range = new Range();
    range.selectNodeContents(element);
    if (element !== current.element && element.contains(current.element)) range.setEndBefore(current.element);
    if (element !== previous.element && element.contains(previous.element)) range.setStartAfter(previous.element);
    return range.getBoundingClientRect();
  });
  return after.top < before.bottom && after.bottom > before.top ? after.left - before.right : NaN;
}

/**
 * Finds the ancestor of `current` that is raised or lowered relative to `previous`.
 * @param {Visibility} current
 * @param {Visibility | null} previous
 * @param {boolean} checksStyle Whether to look beyond `sup` and `sub` elements.
 * @returns {{ element: Element, isRaised: boolean } | null}
 */
function findScript(current, previous, checksStyle) {
  for (let [box, depth] = [/** @type {Visibility | null} */ (current), 0]; box && depth < 4 && isInlineDisplay(box.display); [box, depth] = [box.parent, depth + 1]) {
    const { element, name, style } = box;
    const isScriptTag = name === "sup" || name === "sub";
    if (!isScriptTag && !checksStyle) continue;
    if (previous && element.contains(previous.element)) return null;
    if (isScriptTag) return { element, isRaised: name === "sup" };
    const { verticalAlign } = style;
    if (verticalAlign === "super" || verticalAlign === "sub") return { element, isRaised: verticalAlign === "super" };
    const shiftPx = parseFloat(verticalAlign) || (box.rect && -parseFloat(style.top)) || (verticalAlign.endsWith("top") ? 3 : 0);
    if (Math.abs(shiftPx) > 2 && previous && (name === "a" || isSmaller(current, previous)) && element.textContent.length < 12) return { element, isRaised: shiftPx > 0 };
  }
  return null;
}

/** @param {Visibility} visibility */
function isInPreformatted(visibility) {
  let block = visibility;
  while (!block.rect && block.name !== "code" && block.parent) block = block.parent;
  return block.name === "pre" || block.name === "code";
}

/**
 * @param {Visibility} current
 * @param {Visibility} previous
 */
const isSmaller = (current, previous) => parseFloat(current.style.fontSize) <= 0.85 * parseFloat(previous.style.fontSize);

/**
 * A quick test that most text fails.
 * @param {string} text
 * @param {Visibility} visibility
 * @param {"none" | "space" | "line"} separation
 */
function mayHaveNotation(text, visibility, separation) {
  if (text.length < 12 && (separation === "none" || text[0] <= "9")) return true;
  for (let box = /** @type {Visibility | null} */ (visibility); box && isInlineDisplay(box.display); box = box.parent) {
    if (box.name === "sup" || box.name === "sub") return true;
  }
  return visibility.position === "absolute";
}

/**
 * Returns the notation that joins `text` to `precedingText`, or `null` if white space alone does.
 * @param {string} text
 * @param {Visibility} current
 * @param {string} precedingText The end of the current line.
 * @param {Visibility | null} previous The element of `precedingText`.
 * @param {"none" | "space" | "line"} separation
 * @returns {InlineNotation | null}
 */
function findInlineNotation(text, current, precedingText, previous, separation) {
  if (current.element === previous?.element) return null;
  if (separation === "line" && previous?.rect && current.rect && current.position === "absolute" && Math.abs(current.rect.top - previous.rect.top) < 4) {
    // A text layer positions each run of a line separately.
    const gapEm = (current.rect.left - previous.rect.right) / parseFloat(current.style.fontSize);
    if (previous.position === "absolute" && isTransparent(current.style.color) && gapEm > -1) return { prefix: Math.abs(gapEm) < 0.1 || precedingText.endsWith(" ") ? "" : " " };
  }
  const mayBePrice = previous && text.length < 12 && /^[\d.,]/.test(text) && /[\d.,\p{Sc}]/u.test(precedingText.slice(-1));
  const priceNotation = mayBePrice && findPriceNotation(text, current, precedingText, previous, separation);
  if (priceNotation) return priceNotation;
  const isAttached = separation === "none" && precedingText.slice(-1).trim() !== "";
  const mayBeStyled = isAttached ? /^[-−–+(]?[\p{L}\p{N}]/u.test(text) : separation === "space" && current.name === "a" && /^\d+$/.test(text);
  const script = findScript(current, previous, text.length < 12 && mayBeStyled && !isInPreformatted(current));
  if (!script) return null;
  const { element, isRaised } = script;
  const [scriptText, followingText] = [element.textContent.trim(), getFollowingText(element)];
  if (!/^[-−–+(]?[\p{L}\p{N}]/u.test(scriptText)) return null;
  const spacePrefix = separation === "space" ? " " : "";
  if (isRaised && /^\d+$/.test(scriptText) && /^[/⁄∕]\s*(\d|$)/.test(followingText)) return /\d$/.test(precedingText) && separation !== "line" ? { prefix: " " } : null;
  const isLinked = element.closest("a[href*='#']")?.textContent.trim() === scriptText || element.querySelector("a[href], button") !== null;
  const isFootnoteMark = isRaised && scriptText.length < 12 && (isLinked || (isAttached && /[.,;:!?"”’%]$/.test(precedingText)));
  if (isFootnoteMark && separation !== "line") return { prefix: `${spacePrefix}[`, suffix: /^\p{L}{2}/u.test(followingText) ? "] " : "]", element };
  if (!isAttached && /^\p{Sm}/u.test(followingText)) return { prefix: spacePrefix + (isRaised ? "^" : "_"), element };
  // The number that starts a footnote.
  if (!isAttached) return isRaised && /^\d+$/.test(scriptText) && /^(\p{L}{2}|\d)/u.test(followingText) ? { prefix: spacePrefix, suffix: " ", element } : null;
  const isOrdinalOrTrademark = /^(tm|sm|º|ª)$/i.test(scriptText) || (/^(st|nd|rd|th|e|er|re|ème)$/i.test(scriptText) && /[\dIVX]$/.test(precedingText));
  const isChemicalIndex = !isRaised && /^\d+$/.test(scriptText) && !/\d$/.test(precedingText) && !/^\d/.test(followingText);
  const isUnit = isRaised && (/\d$/.test(precedingText) && /^[KMB]$/.test(scriptText) || /\d[.,]\d+$/.test(precedingText) && /^[a-z]{2,4}$/i.test(scriptText));
  if (isUnit || isOrdinalOrTrademark || isChemicalIndex || !/[\p{L}\p{N}\p{Sm})\]}]$/u.test(precedingText)) return null;
  const needsParentheses = /^[^(].*[-−–+*/ ]/.test(scriptText) || ALPHANUMERIC_PATTERN.test(followingText[0] ?? "");
  return { prefix: (isRaised ? "^" : "_") + (needsParentheses ? "(" : ""), suffix: needsParentheses ? ")" : "", element };
}

/**
 * Joins a price's currency symbol, whole units and small cents, which are often separate boxes.
 * @param {string} text
 * @param {Visibility} current
 * @param {string} precedingText
 * @param {Visibility} previous
 * @param {"none" | "space" | "line"} separation
 * @returns {InlineNotation | null}
 */
function findPriceNotation(text, current, precedingText, previous, separation) {
  const isAdjacent = () => separation === "none" || Math.abs(measureGap(previous, current)) < parseFloat(previous.style.fontSize) * 0.6;
  if (LONE_CURRENCY_PATTERN.test(precedingText)) return /^\d/.test(text) && separation === "line" && isAdjacent() ? { prefix: "" } : null;
  const [, decimalSeparator, innerCurrency] = /^([.,]?)\d\d(\s?\p{Sc})?$/u.exec(text) ?? [];
  if (decimalSeparator === undefined || !/\d[.,]?$/.test(precedingText) || current.element.closest("a[href^='#']")?.textContent.trim() === text) return null;
  const isPrice = innerCurrency || LEADING_CURRENCY_PATTERN.test(precedingText) || TRAILING_CURRENCY_PATTERN.test(getFollowingText(current.element));
  const isExponent = /[×x*·]\s?10$/.test(precedingText);
  if (!isPrice || isExponent || !isAdjacent()) return null;
  if (decimalSeparator || /[.,]$/.test(precedingText)) return isSmaller(current, previous) || separation !== "space" ? { prefix: "" } : null;
  // Small digits after a space may start the next phrase, as in "$49 12 months".
  if (separation !== "none" && !innerCurrency && /^\s*(%|\p{L}{2})/u.test(getFollowingText(current.element)) && !findScript(current, previous, true)) return null;
  if (/^\s*%/.test(getFollowingText(current.element)) || current.element.textContent.trim() !== text) return null;
  // A number with a decimal part already has its cents.
  if (/[.,]\d{1,2}$/.test(precedingText) || !(isSmaller(current, previous) || findScript(current, previous, true))) return null;
  return { prefix: /\d\.\d{3}$/.test(precedingText) ? "," : "." };
}

/**
 * Returns `numerator/denominator` if the element stacks two short texts with a rule between them.
 * @param {Visibility} visibility
 */
function getStackedFraction({ element, display, rect }) {
  if (!rect || !display.startsWith("inline-") || rect.width > 200 || element.childElementCount < 2 || element.childElementCount > 3) return undefined;
  const [top, bottom] = [element.firstElementChild, element.lastElementChild];
  if (!(top instanceof HTMLElement && bottom instanceof HTMLElement) || element.textContent.length > 40 || element.querySelector("sup, sub")) return undefined;
  const hasOtherText = Array.from(element.childNodes).some((child) => child !== top && child !== bottom && /[^\s/⁄]/.test(child.textContent ?? ""));
  if (hasOtherText) return undefined;
  const hasRule = parseFloat(getComputedStyle(top).borderBottomWidth) > 0 !== parseFloat(getComputedStyle(bottom).borderTopWidth) > 0;
  if (!hasRule || top.getBoundingClientRect().bottom > bottom.getBoundingClientRect().top + 3) return undefined;
  const terms = [top, bottom].map((term) => toSingleLine(extractVisibleText(term, computeVisibilityFromRoot(term))));
  return terms.every(Boolean) ? terms.map((term) => (/^[\p{L}\p{N}.]+$/u.test(term) ? term : `(${term})`)).join("/") : undefined;
}

/**
 * Whether the element is a floated first letter, which belongs to the word after it.
 * @param {Visibility} visibility
 */
function isDropCap({ element, name, style, rect, display }) {
  if (!rect || (display !== "block" && name !== "img") || rect.width > 200 || element.childElementCount > 1 || !element.nextSibling) return false;
  const letter = element.getAttribute("alt") ?? element.textContent;
  return letter.length < 8 && /^\s*\p{P}?\p{L}\p{P}?\s*$/u.test(letter) && (style.float !== "none" || name === "img");
}
