// Most elements need none of the tests for notations, controls and states. One native query finds the others, which is
// several times faster than testing each element in JavaScript.

/** The elements that may need more than their text, whatever the page's style sheets say. */
const SPECIAL_ELEMENT_SELECTOR = `:empty, [role], [onclick], [aria-expanded], [data-toggle], [data-bs-toggle], .katex, [id$=-Frame], [class*=clone],
  [class*=duplicate], [class*=icon], [class*=symbol], a:not([href]), a[href=""], a[href="#"], a[href^="javascript:" i]`;
const PLAIN_TAGS = new Set(
  `a abbr article aside b blockquote cite code dd div dl dt em figure footer h1 h2 h3 h4 h5 h6 header i kbd li main nav ol p pre samp section
  small span strong table tbody td th thead tr tt ul var`.split(/\s+/),
);
/** Past this number of rules, scanning them costs more than testing each element. */
const MAX_SCANNED_RULES_PER_ELEMENT = 4;

/**
 * Returns selectors for the elements that a rule may give generated content, or `null` if any
 * element may be one.
 */
function listStyledSelectors() {
  let remainingRuleCount = document.getElementsByTagName("*").length * MAX_SCANNED_RULES_PER_ELEMENT;
  /** @type {Set<string>} */
  const selectors = new Set();
  /** @type {(rules: CSSRuleList, isNested: boolean) => boolean} */
  const scanRules = (rules, isNested) => {
    const ruleCount = rules.length;
    if ((remainingRuleCount -= ruleCount) < 0) return false;
    for (let index = 0; index < ruleCount; index++) {
      const rule = /** @type {CSSStyleRule} */ (rules[index]);
      const { selectorText } = rule;
      const children = rule instanceof CSSImportRule ? rule.styleSheet?.cssRules : rule.cssRules;
      if (children?.length && !scanRules(children, isNested || selectorText !== undefined || rule instanceof CSSScopeRule)) return false;
      if (!/:(before|after|marker)/.test(selectorText) || !(rule.style.content || children?.length)) continue;
      if (isNested) return false;
      selectors.add(selectorText.replace(/(^|[\s>+~,])?::?(?:before|after|marker)\b/g, (_match, combinator, offset) => (combinator || offset === 0 ? `${combinator ?? ""}*` : "")));
    }
    return true;
  };
  try {
    return [...document.styleSheets, ...document.adoptedStyleSheets].every((sheet) => scanRules(sheet.cssRules, false)) ? [...selectors] : null;
  } catch {
    // The rules of a cross-origin style sheet cannot be read.
    return null;
  }
}

/** Valid until the page's scripts run again. */
class ElementIndex {
  #specialElements;
  #hasReadStyleSheets;

  constructor() {
    const selectors = listStyledSelectors();
    this.#hasReadStyleSheets = selectors !== null;
    // `:is()` ignores a selector that it cannot parse.
    this.#specialElements = new Set(document.querySelectorAll(`:is(${[SPECIAL_ELEMENT_SELECTOR, ...(selectors ?? [])].join()})`));
  }

  listSpecialElements = () => this.#specialElements.values();

  /** @param {Visibility} visibility */
  isPlain({ element, name, style, isInShadowTree }) {
    if (isInShadowTree || !PLAIN_TAGS.has(name) || this.#specialElements.has(element) || element.shadowRoot) return false;
    if (style.textDecorationLine.includes("line-through")) return false;
    if (this.#hasReadStyleSheets) return true;
    const hasContent = (/** @type {string} */ pseudoElement) => getComputedStyle(element, pseudoElement).content !== "none";
    return name !== "li" && !hasContent("::before") && !hasContent("::after");
  }
}
