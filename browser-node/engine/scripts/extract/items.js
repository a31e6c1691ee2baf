// Lists the page's links, or its headings, links, buttons, fields and images.

/** @typedef {{ role: string, label: string, url?: string, state?: string }} ExtractedItem */

const MAX_LABEL_CHARS = 200;
const LISTED_ROLE_PATTERN = /^(button|checkbox|combobox|heading|img|link|listbox|menuitem|radio|searchbox|slider|spinbutton|switch|tab|textbox)$/;
/** @type {Record<string, string>} */
const ROLES_BY_INPUT_TYPE = {
  button: "button",
  checkbox: "checkbox",
  file: "button",
  image: "button",
  number: "spinbutton",
  radio: "radio",
  range: "slider",
  reset: "button",
  search: "searchbox",
  submit: "button",
};
/** Menus that a user can expand. Their links are listed even while they are hidden. */
const NAVIGATION_SELECTOR = "nav, header, [role=menu], [role=menubar], [role=navigation]";
const MENU_SELECTOR = `${NAVIGATION_SELECTOR}, details`;

/** @param {string | null | undefined} text */
const toSingleLine = (text, maxChars = MAX_LABEL_CHARS) => (text ?? "").slice(0, maxChars * 10).replace(/\s+/g, " ").trim().slice(0, maxChars);

/** @param {string | undefined} url */
const filterHttpUrl = (url) => (url && /^https?:/.test(url) ? url : undefined);

/**
 * Returns the absolute http or https URL that `element` links to.
 * @param {Element} element
 */
function getLinkUrl(element) {
  if (element.localName !== "a" && element.localName !== "area") return undefined;
  const href = element.getAttribute("href") ?? element.getAttribute("xlink:href");
  return href === null ? undefined : filterHttpUrl(URL.parse(href, element.baseURI)?.href);
}

/** @param {Element} element */
function computeRole(element) {
  const name = element.localName;
  const explicitRole = element.getAttribute("role")?.trim().toLowerCase() ?? "";
  const level = getHeadingLevel(element);
  if (level > 0) return `heading (h${level})`;
  if (LISTED_ROLE_PATTERN.test(explicitRole)) return explicitRole;
  if (element instanceof HTMLInputElement) return ROLES_BY_INPUT_TYPE[element.type] ?? "textbox";
  if (element instanceof HTMLSelectElement) return element.multiple || element.size > 1 ? "listbox" : "combobox";
  if (name === "textarea" || /^(|true)$/.test(element.getAttribute("contenteditable") ?? "no")) return "textbox";
  if (name === "button" || name === "summary") return "button";
  if (name === "a") return element.hasAttribute("href") || element.hasAttribute("xlink:href") ? "link" : undefined;
  return name === "img" ? "img" : undefined;
}

/**
 * @param {Element} element
 * @param {Visibility | null} visibility
 */
function extractVisibleText(element, visibility) {
  if (!visibility) return "";
  const visitor = new TextVisitor(MAX_LABEL_CHARS);
  walkRenderedTree(visibility, visitor);
  return visitor.finishSegments().join("");
}

/**
 * Returns the first non-empty value among the accessible name, the text, the placeholder and the title of `element`.
 * @param {Element} element
 * @param {Visibility | null} visibility
 */
function computeLabel(element, visibility) {
  const field = /** @type {HTMLInputElement} */ (element);
  const isField = FIELD_TAGS.has(element.localName);
  const sources = [
    () => element.ariaLabelledByElements?.map((label) => label.textContent).join(" "),
    () => element.getAttribute("aria-label"),
    () => element.getAttribute("alt"),
    () => (isField ? Array.from(field.labels ?? [], getLabelText).join(" ") : extractVisibleText(element, visibility)),
    () => (element instanceof HTMLButtonElement ? Array.from(element.labels, getLabelText).join(" ") : ""),
    () => (isField && ROLES_BY_INPUT_TYPE[field.type] === "button" ? field.value : ""),
    () => element.querySelector("img[alt]:not([alt=''])")?.getAttribute("alt"),
    () => (isField || element.querySelector("style, script") ? "" : element.textContent),
    () => element.getAttribute("placeholder"),
    () => element.getAttribute("title"),
  ];
  return sources.values().map((source) => toSingleLine(source())).find(Boolean) ?? "";
}

/**
 * Returns the text of `label`, excluding the field inside it.
 * @param {HTMLLabelElement} label
 */
function getLabelText(label) {
  return Array.from(label.childNodes, (child) => (child.contains(label.control) ? "" : child.textContent)).join("");
}

/** @param {Element} element */
const isCheckableInput = (element) => element instanceof HTMLInputElement && (element.type === "checkbox" || element.type === "radio");

/**
 * Whether `element` is a checkbox or radio button with a visible `label`. A styled one is often hidden itself.
 * @param {Element} element
 */
const hasVisibleLabel = (element) => isCheckableInput(element) && Array.from(/** @type {HTMLInputElement} */ (element).labels ?? []).some(hasVisibleBox);

/** @param {Element} element */
const isDisabled = (element) => element.matches(":disabled") || element.ariaDisabled === "true";

/**
 * Returns the states and the value of `element`, separated by commas.
 * @param {Element} element
 */
function describeItemState(element) {
  const field = /** @type {HTMLInputElement} */ (element);
  const isButton = ROLES_BY_INPUT_TYPE[field.type] === "button";
  const fieldValue = field.type === "range" ? field.value : FIELD_TAGS.has(element.localName) && !isButton && getFieldText(element);
  const value = toSingleLine(element.ariaValueText ?? element.ariaValueNow ?? (fieldValue || ""));
  const expanded = element.localName === "summary" ? String(element.parentElement?.hasAttribute("open")) : element.ariaExpanded;
  const states = [
    (isCheckableInput(element) ? field.checked : element.ariaChecked === "true") && "checked",
    (field.indeterminate || element.ariaChecked === "mixed") && "mixed",
    element.ariaSelected === "true" && "selected",
    element.ariaPressed === "true" && "pressed",
    element.ariaCurrent && element.ariaCurrent !== "false" && "current",
    expanded === "true" ? "expanded" : expanded === "false" && "collapsed",
    isDisabled(element) && "disabled",
    (field.required || element.ariaRequired === "true") && "required",
    value && `value ${JSON.stringify(value)}`,
  ];
  return states.filter(Boolean).join(", ");
}

/**
 * Returns the source of a video or audio element, unless it is a looping background.
 * @param {Element} element
 */
function getMediaUrl(element) {
  if (!(element instanceof HTMLMediaElement) || (element.autoplay && element.loop && !element.controls)) return undefined;
  return filterHttpUrl(element.currentSrc || element.src || element.querySelector("source")?.src);
}

/** @param {Element} element */
const describeMedia = (element) => [element.localName, toSingleLine(element.ariaLabel ?? element.getAttribute("title"))].filter(Boolean).join(": ");

/** @implements {Visitor} */
class ItemVisitor {
  /** @type {(ExtractedItem | number)[]} Items, and the indexes of the frames between them. */
  segments = [];
  /** @type {Map<string | undefined, ExtractedItem>} */
  #firstLinksByUrl = new Map();
  #isLinksOnly;
  #remainingBudget;
  #visitedFrames;

  /**
   * @param {boolean} isLinksOnly
   * @param {number} limit The maximum number of characters if `isLinksOnly`, and otherwise of elements.
   * @param {Element[]} frames
   */
  constructor(isLinksOnly, limit, frames) {
    this.#isLinksOnly = isLinksOnly;
    this.#remainingBudget = limit;
    this.#visitedFrames = frames;
  }

  isFull = () => this.#remainingBudget <= 0;

  /** @type {Visitor["enterElement"]} */
  enterElement(element, visibility) {
    const url = getLinkUrl(element);
    if (this.#isLinksOnly) {
      if (url && (isVisible(visibility) || element.closest(MENU_SELECTOR))) {
        this.#addItem({ role: "link", label: computeLabel(element, visibility), url });
      }
      const mediaUrl = isVisible(visibility) && getMediaUrl(element);
      if (mediaUrl) this.#addItem({ role: "link", label: describeMedia(element), url: mediaUrl });
      if (element.localName === "map") this.#addMatchingLinks(element, "area");
    } else {
      const role = computeRole(element);
      if (role && (isVisible(visibility) || hasVisibleLabel(element))) {
        this.#addItem({ role, label: computeLabel(element, visibility), url, state: describeItemState(element) });
      }
    }
  }

  /** @param {Element} element */
  visitHiddenElement(element) {
    if (this.#isLinksOnly) {
      this.#addMatchingLinks(element, element.closest(MENU_SELECTOR) ? "a" : `:is(${MENU_SELECTOR}) a`);
    } else if (hasVisibleLabel(element)) {
      this.#addItem({ role: computeRole(element) ?? "", label: computeLabel(element, null), state: describeItemState(element) });
    }
  }

  /** @param {Element} frame */
  visitFrame(frame) {
    this.segments.push(this.#visitedFrames.push(frame) - 1);
  }

  finishSegments() {
    return this.segments;
  }

  /** @param {ExtractedItem[]} items */
  addItems(items) {
    for (const item of items) this.#addItem(item);
  }

  /**
   * @param {Element} element
   * @param {string} selector
   */
  #addMatchingLinks(element, selector) {
    for (const link of [...(element.matches(selector) ? [element] : []), ...element.querySelectorAll(selector)]) {
      const url = getLinkUrl(link);
      if (url && !this.isFull()) this.#addItem({ role: "link", label: computeLabel(link, null), url });
    }
  }

  /** @param {ExtractedItem} item */
  #addItem(item) {
    // A card links to one URL from its image and again from its title, which is the better label.
    const earlierItem = this.#isLinksOnly ? (this.#firstLinksByUrl.get(item.url) ?? item) : item;
    this.#firstLinksByUrl.set(item.url, earlierItem);
    earlierItem.label ||= item.label;
    if (earlierItem !== item) return;
    this.segments.push(item);
    this.#remainingBudget -= this.#isLinksOnly ? item.label.length + (item.url?.length ?? 0) : 1;
  }
}
