// Expands collapsed sections, tab panels and slides in place, without a click. Hidden text is expanded only if something
// visible shows that a user can open it, so that error messages, dialogs and hidden instructions stay out.

const SITE_MENU_SELECTOR =
  "nav, dialog:not([open]), [popover], [role=navigation], [role=menu], [role=menubar], [role=banner], [role=contentinfo], [role=search], [role=toolbar], [role=tooltip], [role=alert], [role=status]";
const POPUP_SELECTOR = "dialog, [role=listbox], [role=option], [role=dialog], [role=alertdialog], [aria-modal=true]";
const CONTENT_SELECTOR = "main, article, [role=main]";
const CLICKABLE_SELECTOR = "button, summary, [role=button], [role=tab], [aria-expanded], [onclick], label[for], a[href^='#'], a[href^='javascript:'], a:not([href], [name], [id])";
const CONTROL_TARGET_ATTRIBUTES = ["aria-controls", "data-target", "data-bs-target", "data-tab", "href"];
const SLIDE_PATTERN = /slide|carousel|swiper|splide/i;
const EXPANDED_STYLE = Object.entries({
  visibility: "visible",
  opacity: "1",
  height: "auto",
  "max-height": "none",
  overflow: "visible",
  "content-visibility": "visible",
  "clip-path": "none",
  transform: "none",
  transition: "none",
  animation: "none",
});
/** @type {Record<string, string>} */
const DISPLAYS_BY_TAG = { tr: "table-row", tbody: "table-row-group", table: "table", li: "list-item", span: "inline" };

/** @type {WeakMap<Element, string>} The label to write before each tab panel. */
const labelsByPanel = new WeakMap();
/** @type {WeakSet<Element>} The tabs whose text is in `labelsByPanel`. */
const panelLabels = new WeakSet();
/** @type {WeakSet<Element>} The controls whose content has been found in the page. */
const expansionControls = new WeakSet();
/** @type {WeakSet<Element>} */
const slideElements = new WeakSet();

/** @param {Element} element */
const isDeclaredSlide = (element) =>
  element.localName !== "span" && [element, element.parentElement].some((box) => SLIDE_PATTERN.test(`${box?.getAttribute("class")} ${box?.ariaRoleDescription} ${box?.localName}`));

/**
 * Whether `element` is a copy of a sibling, which makes a carousel loop.
 * @param {Element} element
 */
function isClonedSlide(element) {
  const isMarked = (/** @type {Element} */ slide) => /clone|duplicate/i.test(slide.className);
  return isMarked(element) && isDeclaredSlide(element) && Array.from(element.parentElement?.children ?? []).some((sibling) => !isMarked(sibling) && sibling.textContent === element.textContent);
}

/** @param {Element} element */
function isInSiteMenu(element) {
  // A hero carousel is often inside the page's header.
  const landmark = isDeclaredSlide(element) ? null : element.closest("header, footer");
  return element.closest(SITE_MENU_SELECTOR) !== null || (landmark !== null && !landmark.closest(`${CONTENT_SELECTOR}, section`));
}

/**
 * Whether `element` is mostly links, in a side column or a top bar.
 * @param {Element} element
 * @param {Element} container Its nearest visible ancestor.
 */
function isLinkMenu(element, container) {
  const countChars = (/** @type {Element} */ box) => box.textContent.replace(/\s+/g, "").length;
  const linkCharCount = element.querySelectorAll("a[href]").values().reduce((sum, link) => sum + countChars(link), 0);
  if (linkCharCount < 0.7 * countChars(element)) return false;
  const { width, bottom } = container.getBoundingClientRect();
  if (element.closest("aside")) return true;
  // Some themes have their side column inside `main`.
  return element.closest(CONTENT_SELECTOR) ? width < 320 && !element.closest("article, td, li") : width < 400 || bottom + scrollY < 160;
}

/** @param {Element} element */
const isFloating = (element) => /absolute|fixed/.test(getComputedStyle(element).position);

/**
 * Whether `element` is hidden in one of the ways that keep it available to screen readers.
 * @param {Element} element
 */
function isForScreenReaders(element) {
  const style = getComputedStyle(element);
  // Reading `width` forces a layout.
  return element.role !== "tabpanel" && element.localName !== "details" && style.display !== "none" && (isFullyClipped(style) || (style.width === "1px" && style.height === "1px"));
}

/** @param {Element} control */
const opensPopup = (control) =>
  (control.ariaHasPopup ?? "false") !== "false" || control.role === "combobox" || /dropdown|modal|tooltip|popover/.test(control.getAttribute("data-toggle") ?? control.getAttribute("data-bs-toggle") ?? "");

/** @param {Element} element */
const hasPointerCursor = (element) => !element.closest("a[href]:not([href^='#'], [href^='javascript:'])") && getComputedStyle(element).cursor === "pointer";

/**
 * Returns the control in `header` that could toggle the content next to it.
 * @param {Element | null} header
 */
function findToggle(header) {
  if (!header || header.textContent.length > 1000 || !header.checkVisibility()) return null;
  const candidates = [header, ...header.querySelectorAll("*").values().take(30)];
  const headerCharCount = toSingleLine(header.textContent).length;
  // A control that is a small part of `header`, such as a permalink or a copy button, has another purpose.
  const isToggle = (/** @type {Element} */ element) =>
    element.ariaExpanded === "false" || ((element.matches(CLICKABLE_SELECTOR) || hasPointerCursor(element)) && toSingleLine(element.textContent).length > headerCharCount / 2);
  const toggle = candidates.find(isToggle);
  const submitsForm = toggle instanceof HTMLButtonElement && toggle.form !== null && toggle.type === "submit";
  const labelsField = toggle instanceof HTMLLabelElement && toggle.control !== null && (!isCheckableInput(toggle.control) || hasVisibleBox(toggle.control));
  return toggle && !opensPopup(toggle) && !submitsForm && !labelsField && toggle.ariaExpanded !== "true" && hasVisibleBox(header) ? toggle : null;
}

/**
 * Returns `element` and its siblings of the same kind.
 * @param {Element} element
 */
function listSimilarSiblings(element) {
  const [className] = element.classList;
  const isSimilar = (/** @type {Element} */ sibling) =>
    element.role === "tabpanel"
      ? sibling.role === "tabpanel"
      : sibling.localName === element.localName && (sibling.localName === "section" || (className ? sibling.classList.contains(className) : !sibling.matches("[role=tablist]") && sibling.classList.length <= 1));
  return Array.from(element.parentElement?.children ?? []).filter(isSimilar);
}

/**
 * Returns the tabs in `strip`, if it has exactly `count`.
 * @param {Element} strip
 * @param {number} count
 */
function findTabsInStrip(strip, count) {
  if (strip.textContent.length > 200 * count) return null;
  const hasText = (/** @type {Element} */ element) => element.textContent.trim() !== "";
  for (const selector of ["[role=tab]", CLICKABLE_SELECTOR, "*"]) {
    const matches = Array.from(strip.querySelectorAll(selector)).filter((element) => hasText(element) && (selector !== "*" || hasPointerCursor(element)));
    const tabs = matches.filter((element) => !matches.some((other) => other !== element && other.contains(element)));
    const tabCharCount = tabs.reduce((sum, tab) => sum + toSingleLine(tab.textContent).length, 0);
    const fillsStrip = selector === "[role=tab]" || tabCharCount >= 0.5 * toSingleLine(strip.textContent, 10_000).length;
    if (tabs.length === count && fillsStrip && tabs.every((tab) => tab.localName === tabs[0].localName) && hasVisibleBox(tabs[0])) return tabs;
  }
  return null;
}

/** Finds the collapsed content among the elements that one extraction found concealed. */
class CollapsedContentFinder {
  /** @type {Set<Element>} */
  collapsedElements = new Set();
  /** @type {Set<Element>} */
  #examinedElements = new Set();
  /** @type {Set<Element>} The elements whose siblings have been tested for a panel group. */
  #testedPanels = new Set();
  /** @type {Map<Node, Map<string, Element[]>>} By root, then by the ID that the controls refer to. */
  #controlsByRoot = new Map();
  /** @type {Map<Element, Element>} */
  tabsByPanel = new Map();

  /**
   * @param {Element} element
   * @param {Element} container The parent of `element`, which is visible.
   */
  examineElement(element, container) {
    if (this.#examinedElements.has(element)) return;
    this.#examinedElements.add(element);
    if (expandedElements.has(element)) {
      // The page's script has collapsed it again.
      if (!element.checkVisibility({ opacityProperty: true, visibilityProperty: true })) this.collapsedElements.add(element);
      return;
    }
    if (!(element instanceof HTMLElement) || UNRENDERED_TAGS.has(element.localName) || FIELD_TAGS.has(element.localName)) return;
    const hasContent = element.textContent.trim() !== "" || element.shadowRoot !== null || element.querySelector("iframe, slot") !== null;
    if (!hasContent || isInSiteMenu(element) || (element.matches(POPUP_SELECTOR) && !isDeclaredSlide(element))) return;
    if (element.closest("button, a[href], [role=button]")) return;
    // The wrappers that animate a panel's height have no other content.
    const layers = [/** @type {Element} */ (element)];
    for (let wrapper = element.parentElement; wrapper?.childElementCount === 1 && layers.length < 4 && wrapper.textContent === element.textContent; wrapper = wrapper.parentElement) {
      layers.push(wrapper);
    }
    const isCollapsed = element instanceof HTMLDetailsElement && !element.open
      ? !Array.from(element.children).some((child) => child.localName !== "summary" && isFloating(child))
      : layers.some((layer) => this.#addPanelGroup(layer)) || this.#isSlideStep(element) || layers.some((layer) => this.#hasToggle(layer, layers));
    // The style of a hidden element is slow to compute, so it is tested last.
    if (!isCollapsed || (!slideElements.has(element) && getComputedStyle(element).position === "fixed") || isForScreenReaders(element)) return;
    if (!isClonedSlide(element) && !isLinkMenu(element, container)) this.collapsedElements.add(element);
  }

  /**
   * Whether `element` has been examined, and is not collapsed content.
   * @param {Element} element
   */
  isRejected = (element) => this.#examinedElements.has(element) && !this.collapsedElements.has(element);

  /** @param {Element} element */
  #listControls(element) {
    if (!element.id) return [];
    const root = /** @type {Document | ShadowRoot} */ (element.getRootNode());
    let controlsById = this.#controlsByRoot.get(root);
    if (!controlsById) {
      this.#controlsByRoot.set(root, (controlsById = new Map()));
      for (const control of root.querySelectorAll("[aria-controls], [data-target], [data-bs-target], [data-tab], a[href^='#']")) {
        const ids = CONTROL_TARGET_ATTRIBUTES.flatMap((name) => control.getAttribute(name)?.replace("#", "").split(" ") ?? []);
        for (const id of new Set(ids)) controlsById.set(id, [...(controlsById.get(id)?.slice(0, 10) ?? []), control]);
      }
    }
    return (controlsById.get(element.id) ?? []).filter((control) => !opensPopup(control) && !element.contains(control) && hasVisibleBox(control));
  }

  /**
   * @param {Element} element
   * @param {Element[]} layers `element` and its wrappers, none of which may float over the page.
   */
  #hasToggle(element, layers) {
    if (element.getAttribute("hidden")?.toLowerCase() === "until-found") return true;
    let header = element.previousElementSibling;
    while (header && (isCheckableInput(header) || UNRENDERED_TAGS.has(header.localName))) header = header.previousElementSibling;
    const nextElement = element.nextElementSibling ?? element.parentElement?.nextElementSibling ?? null;
    const moreToggle = nextElement && MORE_LABEL_PATTERN.test(toSingleLine(nextElement.textContent)) && findToggle(nextElement);
    const [remoteControl] = this.#listControls(element).filter((control) => !isInSiteMenu(control) || control.role === "tab");
    const adjacentToggle = findToggle(header);
    // A plain button before hidden text often reveals a confirmation, such as "Added to cart".
    const isConfirmation = adjacentToggle?.localName === "button" && adjacentToggle.ariaExpanded === null && !isRepeatedSection(element, true) && !isSectionHeader(adjacentToggle);
    const nearbyControl = moreToggle || (isConfirmation ? null : adjacentToggle);
    const otherTarget = nearbyControl && nearbyControl.ariaControlsElements?.[0];
    const controlsOtherElement = otherTarget && !otherTarget.contains(element) && !element.contains(otherTarget);
    const control = remoteControl ?? (nearbyControl && !controlsOtherElement && !isControlAnnotation(element, nearbyControl) ? nearbyControl : null);
    const isWholeSection = header !== null && /^(h[2-6]|dt)$/.test(header.localName) && (element.nextElementSibling ?? header).localName === header.localName;
    if (!(control || element.role === "tabpanel" || (isWholeSection && isRepeatedSection(element, false))) || layers.some(isFloating)) return false;
    if (control) expansionControls.add(control);
    if (remoteControl?.role === "tab") this.tabsByPanel.set(element, remoteControl);
    return true;
  }

  /**
   * Whether `element` is a tab panel or a slide. If so, records the labels of its group.
   * @param {Element} element
   */
  #addPanelGroup(element) {
    if (this.tabsByPanel.has(element) || slideElements.has(element)) return true;
    if (this.#testedPanels.has(element) || element.localName === "tr" || (element.parentElement?.childElementCount ?? 0) > 500) return false;
    const panels = listSimilarSiblings(element);
    for (const panel of panels) this.#testedPanels.add(panel);
    if (panels.length < 2) return false;
    const shownCount = panels.filter(hasVisibleBox).length;
    const tabs = shownCount === 1 || element.role === "tabpanel" ? this.#findTabs(panels) : null;
    if (tabs) {
      panels.forEach((panel, index) => this.tabsByPanel.set(panel, tabs[index]));
      return true;
    }
    const parent = /** @type {Element} */ (element.parentElement);
    const isSlide = (slideElements.has(parent) && element.localName === parent.localName) || (shownCount > 0 && isDeclaredSlide(element)) || (shownCount === 1 && hasStepControls(parent, panels));
    if (!isSlide) return false;
    for (const panel of panels) slideElements.add(panel);
    return true;
  }

  /**
   * Returns one tab for each of `panels`, by reference or else by position.
   * @param {Element[]} panels
   */
  #findTabs(panels) {
    const findOwnTab = (/** @type {Element} */ panel) => {
      const [controls, label] = [this.#listControls(panel), panel.previousElementSibling];
      const isFlexItem = /flex|grid/.test(getComputedStyle(/** @type {Element} */ (panel.parentElement)).display);
      const candidates = [controls.find((control) => control.role === "tab"), panel.role === "tabpanel" && panel.ariaLabelledByElements?.[0], controls[0], isFlexItem && label?.localName === "label" && label];
      // An accordion's header already precedes its panel.
      return candidates.find((tab) => tab && !panel.contains(tab) && (isFlexItem || !label?.contains(tab) || panel === panels[0]));
    };
    const ownTabs = panels.map(findOwnTab).filter((tab) => tab instanceof Element);
    if (new Set(ownTabs).size === panels.length) return ownTabs;
    const siblingTabs = Array.from(panels[0].parentElement?.children ?? []).filter((child) => child.matches("label, button, [role=tab]"));
    if (siblingTabs.length === panels.length && siblingTabs.every((tab) => hasVisibleBox(tab) && tab.compareDocumentPosition(panels[0]) & Node.DOCUMENT_POSITION_FOLLOWING)) return siblingTabs;
    for (let [box, depth] = [/** @type {Element | null} */ (panels[0]), 0]; box && depth < 3; [box, depth] = [box.parentElement, depth + 1]) {
      // Buttons below the panels are usually commands, unless one of them is selected.
      const lowerStrip = (depth === 0 ? panels[panels.length - 1] : box).nextElementSibling;
      const strips = [box.previousElementSibling, box.previousElementSibling?.previousElementSibling, lowerStrip?.querySelector("[role=tab], [aria-selected], .active") ? lowerStrip : null];
      const tabs = strips.values().map((strip) => strip && findTabsInStrip(strip, panels.length)).find(Boolean);
      if (tabs && !tabs.some((tab) => /^\W*(prev|next)/i.test(tab.textContent))) return tabs;
      // Nothing but wrappers may lie between the tabs and their panels.
      if (box.previousElementSibling?.textContent.trim()) break;
    }
    return null;
  }

  /**
   * Whether `element` is a part of a slide that appears at a later step.
   * @param {Element} element
   */
  #isSlideStep(element) {
    if (getComputedStyle(element).display === "none" || element.matches(CLICKABLE_SELECTOR)) return false;
    for (let ancestor = element.parentElement; ancestor; ancestor = ancestor.parentElement) if (slideElements.has(ancestor)) return !isFloating(element);
    return false;
  }
}

/**
 * Whether the hidden `element` describes `control` or shows its status, such as "Loading" beside "Load more".
 * @param {Element} element
 * @param {Element} control
 */
function isControlAnnotation(element, control) {
  const isReferenced = [control.ariaDescribedByElements, control.ariaLabelledByElements].some((elements) => elements?.includes(element));
  const continuesSentence = element.previousSibling instanceof Text && element.previousSibling.data.trim() !== "";
  return isReferenced || (MORE_LABEL_PATTERN.test(toSingleLine(control.textContent)) && toSingleLine(element.textContent).length < 40 && !continuesSentence);
}

/**
 * Whether another collapsed section has the same structure as `element`, under a different header.
 * @param {Element} element
 * @param {boolean} hasToggle Without one, ordinary content under a heading does not count as an open section.
 */
function isRepeatedSection(element, hasToggle) {
  const item = element.parentElement;
  const index = Array.prototype.indexOf.call(item?.children ?? [], element);
  const peers = [
    element.nextElementSibling?.nextElementSibling,
    element.previousElementSibling?.previousElementSibling,
    item?.nextElementSibling?.children[index],
    item?.previousElementSibling?.children[index],
  ];
  const header = element.previousElementSibling;
  return peers.some((peer) =>
    peer?.localName === element.localName &&
    peer.classList[0] === element.classList[0] &&
    peer.textContent !== element.textContent &&
    peer.previousElementSibling?.localName === header?.localName &&
    peer.previousElementSibling?.textContent !== header?.textContent &&
    (hasToggle || element.className !== "" || !hasVisibleBox(peer) || expandedElements.has(peer)));
}

/**
 * Whether `control` looks like the header of a section, and not like a command.
 * @param {Element} control
 */
const isSectionHeader = (control) =>
  control.closest("h2, h3, h4, h5, h6, dt") !== null ||
  /[?？]\W*$|^\W*(show|view|see|toggle|expand|details|more)\b/i.test(toSingleLine(control.textContent)) ||
  control.getBoundingClientRect().width >= 400;

/**
 * Whether the page has controls that step through `panels`: a pair of arrows, or one dot for each.
 * @param {Element} parent
 * @param {Element[]} panels
 */
function hasStepControls(parent, panels) {
  return [parent, parent.parentElement].some((box) => {
    const controls = Array.from(box?.querySelectorAll(CLICKABLE_SELECTOR) ?? []).slice(0, 100).filter((control) => !panels.some((panel) => panel.contains(control)));
    const labels = controls.map((control) => toSingleLine(control.ariaLabel ?? control.textContent));
    const hasNextControl = labels.some((label) => /^\W*next\b|^[›»>→❯▶]$/i.test(label));
    return hasNextControl || (controls.length === panels.length && labels.every((label) => /^(\D*\d+|\W?)$/.test(label)));
  });
}

/**
 * Expands the content that `finder` found.
 * @param {CollapsedContentFinder} finder
 */
function expandCollapsedContent({ collapsedElements, tabsByPanel }) {
  hasExpandedElements = true;
  for (const [panel, tab] of tabsByPanel) {
    const label = toSingleLine(extractVisibleText(tab, computeVisibilityFromRoot(tab))) || toSingleLine(tab.ariaLabel);
    expansionControls.add(tab);
    const isPanelRead = hasVisibleBox(panel) || collapsedElements.has(panel) || collapsedElements.has(panel.firstElementChild ?? panel);
    if (label === "" || panel.textContent.trim() === "" || !isPanelRead) continue;
    labelsByPanel.set(panel, label);
    // A tab with more than a label stays where it is.
    if (label.length < MAX_LABEL_CHARS / 2) panelLabels.add(tab);
  }
  // Read every style before the first write, so that styles are recomputed once.
  const states = Array.from(collapsedElements, (element) => {
    const { display, position } = getComputedStyle(element);
    const shownPeer = display === "none" && Array.prototype.slice.call(element.parentElement?.children ?? [], 0, 20).find((peer) => peer.classList[0] && peer.classList[0] === element.classList[0] && peer.checkVisibility());
    const peerDisplay = shownPeer ? getComputedStyle(shownPeer).display : "";
    return { element, position, display: display === "none" ? (/flex|grid/.test(peerDisplay) ? peerDisplay : (DISPLAYS_BY_TAG[element.localName] ?? "block")) : display };
  });
  for (const { element, display, position } of states) {
    if (element instanceof HTMLDetailsElement && !element.open) {
      // Only one `details` element of each name can be open.
      element.removeAttribute("name");
      element.open = true;
      expansionControls.add(element.querySelector("summary") ?? element);
      continue;
    }
    const style = getInlineStyle(element);
    expandedElements.add(element);
    for (const [name, value] of EXPANDED_STYLE) style.setProperty(name, value, "important");
    style.setProperty("display", display, "important");
    if (position === "absolute" || position === "fixed") style.cssText += "; position: static !important; width: auto !important";
  }
  finishStyleChanges();
}

/**
 * Returns `element.style`, which a form's field named "style" would hide.
 * @param {Element} element
 */
const getInlineStyle = (element) => /** @type {CSSStyleDeclaration} */ (Reflect.get(HTMLElement.prototype, "style", element));

function finishStyleChanges() {
  for (const animation of document.getAnimations()) if (animation instanceof CSSTransition) animation.finish();
  // `scripts/instrument/dom.js` would count these changes as the page's own.
  dispatchEvent(new Event("porthole:discardMutations"));
}

/** Less text than this is a notice or a slide, and not the page's content. */
const MIN_REVEALED_CHARS = 1000;

/**
 * Shows the page's main landmark or title if a wrapper that holds its position in the layout is invisible. Pages hide
 * their content this way until a script or a font arrives, and it stays hidden if that fails.
 */
function revealMainContent() {
  const selectOnly = (/** @type {string} */ selector) => {
    const elements = document.querySelectorAll(selector).values().filter((element) => element.checkVisibility()).take(2).toArray();
    return elements.length === 1 ? elements : [];
  };
  const isShown = (/** @type {Element} */ element) => element.checkVisibility({ opacityProperty: true, visibilityProperty: true });
  for (const anchor of [...selectOnly("main, [role=main]"), ...selectOnly("h1")]) {
    if (isShown(anchor)) continue;
    let wrapper = anchor;
    while (wrapper.parentElement && !isShown(wrapper.parentElement)) wrapper = wrapper.parentElement;
    const isInFlow = /^(static|relative)$/.test(getComputedStyle(wrapper).position);
    if (!(wrapper instanceof HTMLElement) || !isInFlow || wrapper.matches("[inert], [aria-hidden=true]")) continue;
    const countChars = (/** @type {Element} */ element) => element.textContent.replace(/\s+/g, " ").length;
    const sourceCharCount = wrapper.querySelectorAll("script, style, noscript").values().reduce((sum, source) => sum + countChars(source), 0);
    if (countChars(wrapper) - sourceCharCount < MIN_REVEALED_CHARS) continue;
    getInlineStyle(wrapper).cssText += "; opacity: 1 !important; visibility: visible !important";
    finishStyleChanges();
  }
}
