// Gives an icon's accessible name, or else a placeholder that tells it from other icons.

const MAX_ICON_SIZE_PX = 64;
/** Longer hidden text is not a name, and could hold instructions that no visitor sees. */
const [MAX_NAME_CHARS, MAX_NAME_WORDS] = [48, 7];
const LINK_OR_BUTTON_SELECTOR = "a[href], button, summary, [role=button], [role=link], [role=tab], [role=menuitem]";
const ICON_CLASS_PATTERN = /(?:^|\s)(?:fa|bi|icon|lucide|mdi|octicon|glyphicon|feather|ti|ri|pi|bx|cil|icon-tabler)-(?!(?:solid|regular|light|brands|fw|lg|sm|xs|md|tabler)(?:\s|$))([a-z][a-z-]{0,23})/;
const HUE_NAMES = ["red", "orange", "yellow", "green", "green", "green", "blue", "blue", "blue", "purple", "purple", "red"];

/** @type {Map<string, string>} By the result of `getIconKey`. */
const iconPlaceholders = new Map();

/** @param {CSSStyleDeclaration} style */
const getBackgroundImage = (style) => [style.maskImage, style.backgroundImage].find((image) => image.startsWith("url")) ?? "";

/**
 * Whether the element is drawn as an icon, by itself and not by a pseudo-element.
 * @param {Visibility} visibility
 * @param {boolean} isInCell
 */
function isIconElement(visibility, isInCell) {
  const { element, style, rect } = visibility;
  const isImage = element.localName === "img" || (element instanceof SVGSVGElement && !element.querySelector("text, foreignObject"));
  if (!isImage && (element.firstElementChild || !(element instanceof HTMLElement) || FIELD_TAGS.has(element.localName))) return false;
  if (!isImage && ((!rect && visibility.display !== "inline") || element.textContent.trim() !== "" || element.shadowRoot)) return false;
  // The padding and border of an image that has not loaded would give it an icon's size.
  const { width, height } = element instanceof HTMLImageElement && !element.complete ? element : getRect(visibility);
  if (isImage) return Math.min(width, height) > 2 && (isInCell || (height <= MAX_ICON_SIZE_PX && width <= 3 * MAX_ICON_SIZE_PX));
  if (Math.min(width, height) < 6 || Math.max(width, height) > MAX_ICON_SIZE_PX || visibility.display === "table-cell") return false;
  return getBackgroundImage(style) !== "" || element.role === "img" || (isInCell && Math.abs(width - height) < 3 && !isTransparent(style.backgroundColor));
}

/**
 * Returns the name that `element` states for itself.
 * @param {Element} element
 */
function getOwnName(element) {
  const sources = [
    element.ariaLabelledByElements?.map((label) => label.textContent).join(" "),
    element.ariaLabel,
    element.getAttribute("alt"),
    element.localName === "svg" ? element.querySelector(":scope > title")?.textContent : "",
    element.getAttribute("title"),
  ];
  return sources.map((source) => toSingleLine(source)).find(Boolean) ?? "";
}

/** @param {string} name */
const isShortName = (name) => name !== "" && name.length <= MAX_NAME_CHARS && name.split(" ").length <= MAX_NAME_WORDS;

/** @param {Visibility} visibility */
function hasVisibleText(visibility) {
  const { length } = visibility.element.textContent.trim();
  return length > 1000 || (length > 0 && extractVisibleText(visibility.element, visibility) !== "");
}

/** @param {Visibility} visibility */
const isCellBox = ({ element, display, parent }) => display === "table-cell" || element.localName === "dd" || Boolean(parent?.isPlaceholder);

/**
 * Returns the icon's wrappers: its ancestors that have no visible text.
 * @param {Visibility} icon
 * @returns {Visibility[]} `icon` and those ancestors, innermost first.
 */
function listIconWrappers(icon) {
  const wrappers = [icon];
  for (let wrapper = icon; wrappers.length < 5 && !isCellBox(wrapper) && wrapper.parent && !hasVisibleText(wrapper.parent); wrapper = wrapper.parent) {
    if (getRect(wrapper.parent).height > 3 * MAX_ICON_SIZE_PX && !isCellBox(wrapper.parent)) break;
    wrappers.push(wrapper.parent);
  }
  return wrappers;
}

/**
 * Finds the icon's name on it, on a wrapper, or in adjacent text that only screen readers get.
 * @param {Visibility[]} wrappers
 * @returns {{ name: string, owner: Element } | null}
 */
function findIconName(wrappers) {
  for (const { element } of wrappers) {
    const name = [getOwnName(element), element instanceof HTMLElement ? toSingleLine(element.innerText) : ""].find(isShortName);
    if (name) return { name, owner: element };
  }
  const { element, parent } = wrappers[wrappers.length - 1];
  for (const sibling of [element.nextElementSibling, element.previousElementSibling]) {
    if (!(sibling instanceof HTMLElement) || !sibling.checkVisibility({ visibilityProperty: true, opacityProperty: true })) continue;
    const visibility = computeVisibility(sibling, parent);
    const name = visibility && isVisible(visibility) ? "" : toSingleLine(sibling.innerText);
    if (isShortName(name)) return { name, owner: sibling };
  }
  return null;
}

/**
 * Returns a string that is equal for icons of the same shape and colour.
 * @param {Element} element
 * @param {CSSStyleDeclaration} style That of `element`, or of its pseudo-element if that is the icon.
 */
function getIconKey(element, style) {
  const getShape = (/** @type {Element} */ shape) => `${shape.localName} ${["d", "points", "href", "xlink:href", "x1", "r"].map((name) => shape.getAttribute(name)).join()}`;
  const shapes = element instanceof SVGSVGElement ? Array.from(element.querySelectorAll("*"), getShape).join() : element.getAttribute("src");
  return [shapes, style.content, getBackgroundImage(style), style.backgroundPosition, style.fontWeight, style.transform, style.opacity, getIconColor(element, style)].join();
}

/**
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 */
function getIconColor(element, style) {
  if (element.localName === "img") return "";
  if (!(element instanceof SVGSVGElement)) return isTransparent(style.backgroundColor) ? style.color : style.backgroundColor;
  const { fill, stroke } = getComputedStyle(element.querySelector("path, circle, rect, polygon, polyline, line, use") ?? element);
  return `${stroke} ${fill}`;
}

/**
 * Returns a word for a saturated `color`, and otherwise "".
 * @param {string} color
 */
function describeColor(color) {
  const [red, green, blue] = /rgba?\((\d+), (\d+), (\d+)/.exec(color)?.slice(1).map(Number) ?? [0, 0, 0];
  if (Math.max(red, green, blue) - Math.min(red, green, blue) < 70) return "";
  const hueDegrees = (Math.atan2(Math.sqrt(3) * (green - blue), 2 * red - green - blue) * 180) / Math.PI;
  return HUE_NAMES[Math.round((hueDegrees + 360) / 30) % 12];
}

/**
 * Returns a placeholder such as `[icon 2: green check]`.
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 */
function getIconPlaceholder(element, style) {
  const key = getIconKey(element, style);
  const source = element.getAttribute("src") ?? element.querySelector("use")?.href.baseVal ?? getBackgroundImage(style);
  const fileName = source.includes("data:") ? undefined : /([a-z][\w-]{0,23})(?:\.\w{3,4})?(?:\?[^#]*)?(?:"\))?$/i.exec(source)?.[1];
  const className = element.getAttribute("class") ?? "";
  const shapeName = element.getAttribute("data-icon")?.match(/^[\w:-]{1,24}$/)?.[0] ?? ICON_CLASS_PATTERN.exec(className)?.[1] ?? fileName;
  const hint = [describeColor(getIconColor(element, style)), shapeName].filter(Boolean).join(" ");
  const placeholder = iconPlaceholders.get(key) ?? `[icon ${iconPlaceholders.size + 1}${hint && `: ${hint}`}]`;
  iconPlaceholders.set(key, placeholder);
  return placeholder;
}

/** The state of one extraction. */
class IconReader {
  /** @type {Set<Element>} The elements whose name has been written. One name can cover several icons, as in a rating. */
  namedElements = new Set();
  /** @type {Map<Element, Map<string, boolean>>} By list, then by the position of the icon in each item. */
  #distinctnessByList = new Map();

  /**
   * Returns the icon's text, or "" if it only decorates.
   * @param {Visibility} icon The icon, or the element whose pseudo-element is the icon.
   * @param {CSSStyleDeclaration} style
   * @param {string | null} pseudoElement
   * @param {boolean} isInCell
   */
  describeIcon(icon, style, pseudoElement, isInCell) {
    const { element } = icon;
    const isBesideOwnText = pseudoElement !== null && hasVisibleText(icon);
    const wrappers = isBesideOwnText ? [] : listIconWrappers(icon);
    const outermost = wrappers.at(-1);
    const textOwner = outermost ? (isCellBox(outermost) ? null : outermost.parent) : icon;
    const control = element.closest(LINK_OR_BUTTON_SELECTOR);
    const isInLabelledControl = control !== null && !wrappers.some((wrapper) => wrapper.element === control);
    const isEmoji = element.localName === "img" && /^\p{Extended_Pictographic}|^\p{Regional_Indicator}/u.test(getOwnName(element));
    if (!isEmoji && (isInLabelledControl || isCodeOrHeadingControl(control) || element.closest("pre"))) return "";
    const { name = "", owner = element } = (outermost && findIconName(wrappers)) ?? {};
    if (name) {
      const joinWords = (/** @type {string} */ text) => ` ${text.toLowerCase().split(/[\s\p{P}]+/u).join(" ").trim()} `;
      const isRepeated = this.namedElements.has(owner) || (textOwner !== null && joinWords(extractVisibleText(textOwner.element, textOwner)).includes(joinWords(name)));
      this.namedElements.add(owner);
      return isRepeated && !isEmoji ? "" : name;
    }
    if (wrappers.some((wrapper) => this.namedElements.has(wrapper.element)) || element.closest(NAVIGATION_SELECTOR)) return "";
    const isWithinSentence = (pseudoElement !== null || getRect(icon).width < 2 * getRect(icon).height) && [outermost?.element.previousSibling, outermost?.element.nextSibling].every((node) => node instanceof Text && /\p{L}/u.test(node.data));
    const isMeaningful = (outermost !== undefined && isCellBox(outermost)) || (!control && (isWithinSentence || [icon, outermost, textOwner].some((item) => item && this.#hasDistinctIcons(item, icon, pseudoElement, isInCell))));
    return isMeaningful && !(textOwner && element.closest("th, thead, [role=columnheader]")) ? getIconPlaceholder(element, style) : "";
  }

  /**
   * Whether the siblings of `item` have a few different icons at the position of `icon`, as a list of included and
   * excluded features or a rating does. Identical icons are bullets, and all-different icons are illustrations.
   * @param {Visibility} item
   * @param {Visibility} icon
   * @param {string | null} pseudoElement
   * @param {boolean} isInCell
   */
  #hasDistinctIcons(item, icon, pseudoElement, isInCell) {
    // In a table, the comparable icons are in the other rows.
    const itemElement = isInCell && isCellBox(item) ? item.element.parentElement : item.element;
    const list = itemElement?.parentElement;
    if (!itemElement || !list) return false;
    const path = [];
    for (let element = icon.element; element !== itemElement && element.parentElement; element = element.parentElement) {
      path.unshift(Array.prototype.indexOf.call(element.parentElement.children, element));
    }
    const knownResults = this.#distinctnessByList.get(list) ?? new Map();
    this.#distinctnessByList.set(list, knownResults);
    const position = `${path}${pseudoElement}`;
    if (knownResults.has(position)) return knownResults.get(position);
    const keys = [];
    for (const sibling of Array.prototype.slice.call(list.children, 0, 60)) {
      const peer = path.reduce((/** @type {Element | undefined} */ element, index) => element?.children[index], sibling);
      if (peer?.localName === icon.element.localName && peer.checkVisibility()) keys.push(getIconKey(peer, getComputedStyle(peer, pseudoElement)));
    }
    const distinctCount = new Set(keys).size;
    const isPair = keys.length === 2 && itemElement.localName === "li";
    const hasDistinctIcons = distinctCount > 1 && distinctCount <= 3 && (distinctCount < keys.length || isPair);
    knownResults.set(position, hasDistinctIcons);
    return hasDistinctIcons;
  }
}

/**
 * Whether `control` is a code block's copy button or a heading's permalink, whose name would appear once for each block.
 * @param {Element | null} control
 */
function isCodeOrHeadingControl(control) {
  if (!control) return false;
  const isPermalink = control.getAttribute("href")?.startsWith("#") && control.parentElement?.matches("h1, h2, h3, h4, h5, h6, dt, :has(> :is(h1, h2, h3, h4, h5, h6))");
  const isCopyButton = control.localName === "button" && [control.parentElement, control.parentElement?.parentElement].some((box) => box?.querySelector(":scope > pre"));
  return Boolean(isPermalink || isCopyButton);
}
