// Computes the numbers of list items and of CSS counters, which the DOM does not expose.

/** @type {[number, string][]} */
const ROMAN_NUMERALS = [[1000, "m"], [900, "cm"], [500, "d"], [400, "cd"], [100, "c"], [90, "xc"], [50, "l"], [40, "xl"], [10, "x"], [9, "ix"], [5, "v"], [4, "iv"], [1, "i"]];
const MAX_COUNTER_DEPTH = 500;
const BULLET_STYLE_PATTERN = /^(none|disc|circle|square|disclosure-|"|symbols|$)/;

/**
 * Formats `ordinal` in `counterStyle`, or in decimal if that style is not Latin, Greek or Roman.
 * @param {number} ordinal
 * @param {string} counterStyle
 */
function formatOrdinal(ordinal, counterStyle) {
  const alphabet = counterStyle.endsWith("greek") ? "αβγδεζηθικλμνξοπρστυφχψω" : /(alpha|latin)$/.test(counterStyle) && "abcdefghijklmnopqrstuvwxyz";
  let [text, remainder] = ["", ordinal];
  if (alphabet) {
    for (; remainder > 0; remainder = Math.floor((remainder - 1) / alphabet.length)) text = alphabet[(remainder - 1) % alphabet.length] + text;
  } else if (counterStyle.endsWith("roman") && ordinal < 4000) {
    for (const [value, numeral] of ROMAN_NUMERALS) for (; remainder >= value; remainder -= value) text += numeral;
  }
  text ||= String(ordinal).padStart(counterStyle === "decimal-leading-zero" ? 2 : 1, "0");
  return counterStyle.startsWith("upper") ? text.toUpperCase() : text;
}

/** @typedef {{ name: string, value: number, scope: Node | null }} Counter `scope` is the parent of the element that created it. */

/** The state of one extraction. */
class CounterResolver {
  /** @type {Map<Element | null, number>} */
  #nextOrdinalByList = new Map();
  /** @type {Map<Element, number>} */
  #ordinalsByItem = new Map();
  /** @type {Map<Node, Map<Element, Record<string, Counter[]>>>} By root, then by element and pseudo-element. */
  #countersByRoot = new Map();

  /**
   * Returns the ordinal of `item`, which has `display: list-item`. Call it for each item in order.
   * @param {Element} item
   */
  getItemOrdinal(item) {
    const knownOrdinal = this.#ordinalsByItem.get(item);
    if (knownOrdinal !== undefined) return knownOrdinal;
    const list = item.parentElement?.closest("ol, ul, menu") ?? item.parentElement;
    const isReversed = list instanceof HTMLOListElement && list.reversed;
    const firstOrdinal = list instanceof HTMLOListElement ? (isReversed && !list.hasAttribute("start") ? list.childElementCount : list.start) : 1;
    const ordinal = item instanceof HTMLLIElement && item.hasAttribute("value") ? item.value : (this.#nextOrdinalByList.get(list) ?? firstOrdinal);
    this.#nextOrdinalByList.set(list, ordinal + (isReversed ? -1 : 1));
    this.#ordinalsByItem.set(item, ordinal);
    return ordinal;
  }

  /**
   * Returns the values of the nested counters called `name`, outermost first.
   * @param {Element} element
   * @param {string} pseudoElement
   * @param {string} name
   */
  getValues(element, pseudoElement, name) {
    if (name === "list-item") {
      const ordinals = [];
      for (let item = element.closest("li"); item; item = item.parentElement?.closest("li") ?? null) ordinals.unshift(this.getItemOrdinal(item));
      return ordinals;
    }
    const root = element.getRootNode();
    const counters = this.#countersByRoot.get(root) ?? computeCounters(root);
    this.#countersByRoot.set(root, counters);
    return (counters.get(element)?.[pseudoElement] ?? []).filter((counter) => counter.name === name).map((counter) => counter.value);
  }
}

/**
 * Runs the CSS counter algorithm on `root`, and returns the counters of each pseudo-element that uses one.
 * @param {Node} root
 */
function computeCounters(root) {
  /** @type {Map<Element, Record<string, Counter[]>>} */
  const countersByElement = new Map();
  /** @type {Counter[]} */
  let counters = [];
  /** @type {(value: string) => [string, number][]} */
  const parseOperations = (value) => (value === "none" ? [] : Array.from(value.matchAll(/(\S+) (-?\d+)/g), ([, name, amount]) => [name, Number(amount)]));
  /** @type {(style: CSSStyleDeclaration, scope: Node | null) => void} */
  const applyOperations = (style, scope) => {
    const findCounter = (/** @type {string} */ name) => counters.findLast((counter) => counter.name === name) ?? counters[counters.push({ name, value: 0, scope }) - 1];
    for (const [name, value] of parseOperations(style.counterReset)) {
      counters = [...counters.filter((counter) => counter.name !== name || counter.scope !== scope), { name, value, scope }];
    }
    for (const [name, amount] of parseOperations(style.counterIncrement)) findCounter(name).value += amount;
    for (const [name, value] of parseOperations(style.counterSet)) findCounter(name).value = value;
  };
  /** @type {(element: Element, pseudoElement: string) => void} */
  const visitPseudoElement = (element, pseudoElement) => {
    const style = getComputedStyle(element, pseudoElement);
    if (/^(none|normal)$/.test(style.content) || style.display === "none") return;
    applyOperations(style, element);
    if (!style.content.includes("counter")) return;
    countersByElement.set(element, { ...countersByElement.get(element), [pseudoElement]: counters.map((counter) => ({ ...counter })) });
  };
  /** @type {(parent: Node, depth: number) => void} */
  const visitChildren = (parent, depth) => {
    if (depth > MAX_COUNTER_DEPTH) return;
    for (let element = /** @type {ParentNode} */ (parent).firstElementChild; element; element = element.nextElementSibling) {
      const style = getComputedStyle(element);
      if (style.display === "none") continue;
      applyOperations(style, parent);
      if (style.display === "list-item") visitPseudoElement(element, "::marker");
      visitPseudoElement(element, "::before");
      visitChildren(element, depth + 1);
      visitPseudoElement(element, "::after");
      const scope = element;
      counters = counters.filter((counter) => counter.scope !== scope);
    }
  };
  visitChildren(root, 0);
  return countersByElement;
}
