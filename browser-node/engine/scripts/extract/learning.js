// Collects the page data that the learner needs. It uses the controls of the last snapshot.

/** @typedef {{ selector: string, label: string, isSearch: boolean, name: string, target: string }} Locator */

const SEARCH_LABEL_PATTERN = /search|find|filter|look ?up|query|keyword|such(e|en)|recherch|busca|cerca|pesquis|zoek|szukaj|поиск|искать|検索|搜索|검색|🔍/i;
const SEARCH_FIELD_NAME_PATTERN = /^(q|s|k|kw)$/i;
const COPIED_ATTRIBUTES = ["class", "id", "role", "rel", "itemprop", "aria-label", "aria-current", "aria-disabled", "type", "scope", "colspan"];
/** Tags that are written as `span` or `div`, because an HTML parser would drop them or treat their content as raw text. */
const REPLACED_TAG_PATTERN = /^(textarea|select|title|xmp|plaintext|noembed|noframes|noscript|template|style|script|form|svg|math|slot)$/;
const VOID_TAG_PATTERN = /^(area|br|col|embed|hr|img|input|source|track|wbr)$/;
const SEARCH_BUTTON_SELECTOR = "button, [type=submit], [type=button], [type=image], [role=button]";
/** A page with a password field and less text than this is a login page. */
const MAX_LOGIN_PAGE_CHARS = 1200;
const MAX_STORAGE_CHARS = 30_000;

/** @param {string} text */
const escapeHtml = (text) => text.replace(/[&<"]/g, (character) => `&#${character.charCodeAt(0)};`);

/** @implements {Visitor} */
class MarkupVisitor {
  markup = "";
  #maxChars;

  /** @param {number} maxChars */
  constructor(maxChars) {
    this.#maxChars = maxChars;
  }

  isFull = () => this.markup.length >= this.#maxChars;

  /** @param {Element} element */
  #getOutputTag(element) {
    const isForeign = !(element instanceof HTMLElement) || !/^[a-z][a-z0-9-]*$/.test(element.localName);
    return element.localName === "form" ? "div" : isForeign || REPLACED_TAG_PATTERN.test(element.localName) ? "span" : element.localName;
  }

  /** @param {Element} element */
  enterElement(element) {
    const urlAttributes = [["href", getLinkUrl(element)], ["src", element instanceof HTMLImageElement ? filterHttpUrl(element.src) : undefined]];
    const stateAttributes = [["data-ref", refsByElement.get(element)?.toString()], ["disabled", isDisabled(element) ? "true" : undefined]];
    // An `input` button has its label in `value`.
    const labelAttributes = element instanceof HTMLInputElement && element.matches(SEARCH_BUTTON_SELECTOR) ? [["aria-label", element.value]] : [];
    const attributes = [
      ...COPIED_ATTRIBUTES.map((name) => [name, element.getAttribute(name)]),
      ...urlAttributes,
      ...stateAttributes,
      ...labelAttributes,
    ].filter(([, value]) => value);
    this.markup += `<${this.#getOutputTag(element)}${attributes.map(([name, value]) => ` ${name}="${escapeHtml(value ?? "")}"`).join("")}>`;
  }

  /** @param {Element} element */
  leaveElement(element) {
    if (!VOID_TAG_PATTERN.test(element.localName)) this.markup += `</${this.#getOutputTag(element)}>`;
  }

  /** @param {string} text */
  visitText(text) {
    this.markup += escapeHtml(text);
  }
}

const listEnabledControls = () => [...elementsByRef.values()].filter((element) => element.isConnected && !isDisabled(element));

/** @param {Element} element */
const computeLabelFromRoot = (element) => computeLabel(element, computeVisibilityFromRoot(element));

/** @param {Element | null | undefined} element */
const wrapRef = (element) => [(element && refsByElement.get(element)) ?? null];

/**
 * @param {Element} element
 * @returns {element is HTMLInputElement}
 */
const isTextField = (element) => element instanceof HTMLInputElement && /^(text|search)$/.test(element.type) && !element.readOnly;

/** @param {Element} element */
function buildSelector(element) {
  const segments = [];
  for (let ancestor = /** @type {Element | null} */ (element); ancestor; ancestor = ancestor.parentElement) {
    const tag = CSS.escape(ancestor.localName);
    // An `id` that contains a digit is often generated on each page load.
    if (ancestor.id && !/[\d:]/.test(ancestor.id)) return [`${tag}#${CSS.escape(ancestor.id)}`, ...segments].join(" > ");
    const siblings = Array.from(ancestor.parentElement?.children ?? [ancestor]).filter((sibling) => sibling.localName === ancestor?.localName);
    segments.unshift(siblings.length > 1 ? `${tag}:nth-of-type(${siblings.indexOf(ancestor) + 1})` : tag);
  }
  return segments.join(" > ");
}

/**
 * Returns the button nearest to `field`, within its form or its three closest ancestors.
 * @param {HTMLInputElement} field
 */
function findSearchButton(field) {
  const buttons = listEnabledControls()
    .filter((control) => control.matches(SEARCH_BUTTON_SELECTOR) &&
      !/clear|reset|close|×/i.test(`${computeLabelFromRoot(control)} ${control.getAttribute("type")}`));
  for (let ancestor = getFlatTreeParent(field), depth = 0; ancestor && (depth < 3 || field.form?.contains(ancestor)); ancestor = getFlatTreeParent(ancestor), depth++) {
    const nearbyButtons = buttons.filter((button) => (ancestor?.shadowRoot ?? ancestor)?.contains(button));
    const match =
      nearbyButtons.find((button) => SEARCH_LABEL_PATTERN.test(computeLabelFromRoot(button))) ??
      nearbyButtons.find((button) => field.compareDocumentPosition(button) & Node.DOCUMENT_POSITION_FOLLOWING);
    if (match) return match;
  }
  return undefined;
}

/**
 * Returns 2 if the markup identifies `field` as a search box, 1 if it could be one, and otherwise 0.
 * @param {Element} field
 */
function scoreSearchField(field) {
  if (!isTextField(field) || field.form?.querySelector("[type=password], [type=email], [type=file], textarea")) return 0;
  if (field.type === "search" || field.role === "searchbox" || field.closest("search, [role=search]")) return 2;
  const [form, button] = [field.form, findSearchButton(field)];
  const hints = [
    computeLabelFromRoot(field),
    field.placeholder,
    field.name,
    field.id,
    field.className,
    button && computeLabelFromRoot(button),
    form?.getAttribute("action"),
    form?.getAttribute("class"),
  ];
  const isOnlyTextField = !form || Array.from(form.elements).filter(isTextField).length === 1;
  if (SEARCH_FIELD_NAME_PATTERN.test(field.name)) return 2;
  if (
    hints.slice(0, isOnlyTextField ? undefined : 2).some((hint) => SEARCH_LABEL_PATTERN.test(hint ?? "")) &&
    (isOnlyTextField || !form?.querySelector("[type=search]"))
  ) return 2;
  return isOnlyTextField && (form?.getAttribute("method") ?? "get").toLowerCase() === "get" && !/mail|comment|message|subscri/i.test(hints.join(" "))
    ? 1
    : 0;
}

function listSearchBoxes() {
  const scoredFields = listEnabledControls().filter(isTextField).slice(0, 50).map((field) => ({ field, score: scoreSearchField(field) }));
  return scoredFields.filter(({ score }) => score > 0).sort((a, b) => b.score - a.score).map(({ field }) => field);
}

/**
 * @param {Element} element
 * @returns {Locator}
 */
function buildLocator(element) {
  const form = /** @type {HTMLInputElement} */ (element).form;
  return {
    selector: buildSelector(element).slice(-1000),
    label: toSingleLine(computeLabelFromRoot(element), 100),
    isSearch: scoreSearchField(element) === 2,
    name: toSingleLine(element.getAttribute("name"), 100),
    target: form ? toSingleLine(URL.parse(form.getAttribute("action") ?? "", form.baseURI)?.pathname) : "",
  };
}

const learningApi = {
  /** @param {number} maxChars */
  capturePage(maxChars) {
    const visitor = new MarkupVisitor(maxChars);
    const visibility = computeVisibilityFromRoot(document.documentElement);
    if (visibility) walkRenderedTree(visibility, visitor);
    const anchors = [...new Set([...listEnabledControls(), ...document.querySelectorAll("a[href]")])].filter(getLinkUrl).slice(0, 1000);
    const searchToggle = listEnabledControls()
      .find((control) => control.matches(`${SEARCH_BUTTON_SELECTOR}, summary, a[href^='#']`) &&
        SEARCH_LABEL_PATTERN.test(computeLabelFromRoot(control)));
    return {
      url: location.href,
      title: toSingleLine(document.title),
      markup: visitor.markup,
      charset: document.characterSet,
      links: anchors.map((link) => ({ href: getLinkUrl(link)?.slice(0, 2000), text: toSingleLine(link.textContent) })),
      searchBoxes: listSearchBoxes().slice(0, 5).map(buildLocator),
      searchToggle: searchToggle ? buildLocator(searchToggle) : null,
    };
  },

  /** @param {number | null} ref */
  getUrlAndLocator(ref) {
    const element = ref === null ? undefined : getElementByRef(ref);
    return [location.href, element ? buildLocator(element) : null];
  },

  /**
   * Finds the control that has the locator's `name` or `label`. If `isSearch`, falls back to the best search box.
   * @param {Locator} locator
   */
  resolveLocator({ selector, label, isSearch, name }) {
    const candidates = listEnabledControls()
      .filter((control) => (name ? control.getAttribute("name") === name : toSingleLine(computeLabelFromRoot(control), 100) === label));
    const match =
      candidates.find((control) => buildSelector(control).endsWith(selector)) ??
      candidates.find((control) => toSingleLine(computeLabelFromRoot(control), 100) === label && (label || name));
    return wrapRef(match ?? (isSearch ? listSearchBoxes()[0] : undefined));
  },

  /** @param {number} ref */
  findSearchButtonRef(ref) {
    const field = getElementByRef(ref);
    return wrapRef(field instanceof HTMLInputElement ? findSearchButton(field) : undefined);
  },

  findSignInForm() {
    const fields = listEnabledControls().filter((control) => control instanceof HTMLInputElement);
    const passwordField = fields.find((field) => field.type === "password");
    const userFields = fields
      .slice(0, passwordField && fields.indexOf(passwordField))
      .filter((field) => /^(text|email|tel)$/.test(field.type) && scoreSearchField(field) < 2);
    const [[userRef], [passwordRef]] = [wrapRef(userFields.at(-1)), wrapRef(passwordField)];
    const hasLittleContent = document.body?.innerText.length < MAX_LOGIN_PAGE_CHARS && !fields.some((field) => scoreSearchField(field) === 2);
    return { url: location.href, user: userRef, password: passwordRef, hasLittleContent };
  },

  readLocalStorage() {
    let remainingChars = MAX_STORAGE_CHARS;
    return Object.fromEntries(Object.entries(localStorage).filter(
      ([key, value]) => value.length < 8000 && (remainingChars -= key.length + value.length) > 0,
    ));
  },
};
