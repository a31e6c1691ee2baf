// Adds to the text what the page shows by other means: generated content, list numbers, struck text, icons and states.

/**
 * Returns the state that `element` shows as a graphic, or "".
 * @param {Element} element
 */
function getStateText(element) {
  const role = element instanceof HTMLInputElement ? element.type : element.role;
  if (role === "checkbox" || role === "switch" || role === "radio") {
    const mark = (element instanceof HTMLInputElement ? element.checked : element.ariaChecked === "true") ? "x" : " ";
    return role === "radio" ? `(${mark})` : `[${mark}]`;
  }
  const isGauge = element instanceof HTMLMeterElement || (element instanceof HTMLProgressElement && element.position >= 0);
  if (isGauge) return element.max === 1 || element.max === 100 ? `${Math.round((element.value / element.max) * 100)}%` : `${element.value}/${element.max}`;
  return role === "range" ? /** @type {HTMLInputElement} */ (element).value : "";
}

/**
 * Returns what a field without a value shows: its placeholder in brackets, or a button's default label.
 * @param {Element} field
 */
function getFieldHint(field) {
  const { type, value } = /** @type {HTMLInputElement} */ (field);
  if ((type === "submit" || type === "reset") && !field.hasAttribute("value")) return type === "submit" ? "Submit" : "Reset";
  const placeholder = value === "" && toSingleLine(field.getAttribute("placeholder"));
  return placeholder && !isTransparent(getComputedStyle(field, "::placeholder").color) ? `[${placeholder}]` : "";
}

/**
 * @param {string} altText
 * @param {Visibility} visibility
 */
const isOverlongIconName = (altText, visibility) => !isShortName(altText) && visibility.element.localName !== "img" && getRect(visibility).width <= MAX_ICON_SIZE_PX;

/**
 * Returns the hidden checkbox or radio button that `label` draws, unless it is a switch for a menu or a tab.
 * @param {Element} label
 */
function findStyledInput(label) {
  const input = label instanceof HTMLLabelElement && /** @type {HTMLInputElement | null} */ (label.control);
  if (!input || !isCheckableInput(input) || input.labels?.[0] !== label || hasVisibleBox(input) || label.closest(NAVIGATION_SELECTOR)) return null;
  if (panelLabels.has(label) || expansionControls.has(label)) return null;
  const hasText = [label, label.closest("li")].some((box) => box && box.textContent.trim() !== "");
  if (label.contains(input)) return hasText || label.closest("td, [role=gridcell]") ? input : null;
  const isAdjacent = input === label.previousElementSibling || input === label.nextElementSibling;
  return hasText && isAdjacent && (label.nextElementSibling?.matches("input, label, br") ?? true) ? input : null;
}

class NotationVisitor extends TextVisitor {
  #isMarkdown;
  #counters = new CounterResolver();
  #generatedContent = new GeneratedContentReader(this.#counters);
  #icons = new IconReader();
  /** @type {Element | null} The outermost open element whose text is struck through. */
  #struckElement = null;
  /** @type {Element | null} An element whose next text continues the line of its icon, number or checkbox. */
  #attachedElement = null;
  /** @type {Element | null} */
  #numberedItem = null;

  /**
   * @param {number} maxChars
   * @param {{ frames?: Element[], detail: DetailLevel | null, isMarkdown: boolean }} options
   */
  constructor(maxChars, options) {
    super(maxChars, options);
    this.#isMarkdown = options.isMarkdown;
    this.joinsCellLines = !options.isMarkdown;
  }

  /**
   * @param {Element} element
   * @param {Visibility} visibility
   */
  enterElement(element, visibility) {
    if (visibility.isPlaceholder) return super.enterElement(element, visibility);
    const { writer } = this;
    if (isGutter(visibility, writer.startsLine())) {
      visibility.isAtomic = true;
      // Without its box, the gutter adds neither a cell nor a line break.
      Object.assign(visibility, { display: "inline", rect: undefined, isPlaceholder: true });
      return super.enterElement(element, visibility);
    }
    if (visibility.isPlain && visibility.display !== "list-item") return super.enterElement(element, visibility);
    const isStruck = !visibility.isPlain && !this.#struckElement && visibility.style.textDecorationLine.includes("line-through");
    const itemNumber = visibility.display === "list-item" ? this.#getItemNumber(visibility) : "";
    const altText = (this.#isMarkdown && !visibility.isPlain) || element.localName === "img" ? getImageAltText(element) : "";
    const isLetter = altText !== "" && isDropCap(visibility);
    const isImage = this.#isMarkdown && altText !== "" && !isLetter && !/^\p{Extended_Pictographic}/u.test(altText) && !isOverlongIconName(altText, visibility);
    const mediaUrl = getMediaUrl(element);
    /** @type {MarkerData | null} */
    const marker = isImage ? ["image", 0, getImageUrl(element)] : mediaUrl ? ["link", 0, mediaUrl] : itemNumber ? ["item", 0, itemNumber] : null;
    super.enterElement(element, visibility, marker);
    if (itemNumber && !this.#isMarkdown) [writer.pendingPrefix, this.#numberedItem] = [`${writer.pendingPrefix}${itemNumber}. `, element];
    if (isStruck) this.#openStrikethrough(element);
    if (visibility.isAtomic || visibility.isPlain) return;
    const stateText = getStateText(findStyledInput(element) ?? element);
    if (isLetter) {
      if (isVisible(visibility)) writer.writeText(altText, visibility);
    } else if (isImage || mediaUrl || stateText) {
      this.#icons.namedElements.add(element);
      visibility.isAtomic = element.localName === "meter" || element.localName === "progress";
      if (isVisible(visibility)) this.#writeGraphic(stateText || (isImage ? altText : `[${describeMedia(element)}]`), visibility);
    } else if (isIconElement(visibility, this.openRows.length > 0) && isVisible(visibility)) {
      this.#writeGraphic(this.#icons.describeIcon(visibility, visibility.style, null, this.openRows.length > 0), visibility);
      visibility.isAtomic = element instanceof SVGElement;
    } else if (FIELD_TAGS.has(element.localName)) {
      if (isVisible(visibility)) this.#writeGraphic(getFieldHint(element), visibility);
    } else if (element.localName === "canvas" && isShortName(getOwnName(element)) && isVisible(visibility)) {
      this.#writeGraphic(getOwnName(element), visibility);
    }
    this.#writeGeneratedContent(visibility, "::before");
  }

  /**
   * @param {Element} element
   * @param {Visibility} visibility
   */
  leaveElement(element, visibility) {
    if (!visibility.isPlain && !visibility.isPlaceholder && !visibility.isAtomic) this.#writeGeneratedContent(visibility, "::after");
    if (element === this.#struckElement) this.#closeStrikethrough();
    if (element === this.#attachedElement) this.#attachedElement = null;
    if (element === this.#numberedItem) this.writer.pendingPrefix = "";
    super.leaveElement(element, visibility);
  }

  /**
   * @param {string} text
   * @param {Visibility} visibility
   */
  visitText(text, visibility) {
    const { writer } = this;
    if (this.#attachedElement && text.trim() !== "") {
      [writer.pendingNewlineCount, this.#attachedElement] = [0, null];
      writer.pendingSeparator ||= " ";
    }
    // An icon font draws such a word as one glyph, which is separate from the text around it.
    const isLigature = !visibility.isPlain && text.length < 30 && visibility.element.className?.length > 4 && /icon|symbol/.test(visibility.element.className) && /icons|symbols/i.test(visibility.style.fontFamily);
    super.visitText(isLigature ? ` ${text} ` : text, visibility);
  }

  /**
   * Writes a tab's `label` on a line of its own.
   * @param {string} label
   * @param {Visibility} panel
   */
  writePanelLabel(label, panel) {
    const { writer } = this;
    writer.pendingNewlineCount = 2;
    writer.markers?.openMarker(this.#isMarkdown ? ["strong"] : null);
    writer.writeText(label, panel);
    writer.leaveElement(panel.element);
    writer.pendingNewlineCount = 1;
  }

  /** @param {Visibility} visibility */
  #getItemNumber(visibility) {
    const { element, style } = visibility;
    if (element.localName === "summary") return "";
    const hasBullet = BULLET_STYLE_PATTERN.test(style.listStyleType);
    if (hasBullet && visibility.isPlain && visibility.parent?.name === "ul") return "";
    const ordinal = this.#counters.getItemOrdinal(element);
    const marker = this.#generatedContent.readContent(visibility, "::marker");
    if (marker) return marker.isIcon ? "" : marker.text.trim().replace(/[.)]$/, "").replace(/^\((\w+)$/, "$1");
    if (!isVisible(visibility) || (hasBullet && !(this.#isMarkdown && this.#isUnmarkedOrderedItem(visibility)))) return "";
    // The numbers beside the lines of a code listing are its gutter.
    return element.closest("pre") ? "" : formatOrdinal(ordinal, style.listStyleType);
  }

  /**
   * Whether an item of an `ol` without markers also has no number in its text or its generated content.
   * @param {Visibility} visibility
   */
  #isUnmarkedOrderedItem(visibility) {
    const { element } = visibility;
    return element.parentElement?.localName === "ol" && !/^\W*(\w{1,4}[.)]|\d)/.test(element.textContent) && !this.#generatedContent.readContent(visibility, "::before")?.text.trim();
  }

  /** @param {Element} element */
  #openStrikethrough(element) {
    const { writer } = this;
    this.#struckElement = element;
    // A struck-out price is separate from the new one. Letters struck within a word are not.
    if (/^\W*\d|\d\W*$/.test(element.textContent) || /^(del|s|strike)$/.test(element.localName)) writer.pendingSeparator ||= " ";
    if (this.#isMarkdown) writer.markers?.openMarker(["strikethrough"]);
    else writer.pendingPrefix += "~~";
  }

  #closeStrikethrough() {
    const { writer } = this;
    const element = /** @type {Element} */ (this.#struckElement);
    this.#struckElement = null;
    if (this.#isMarkdown) writer.leaveElement(element);
    else if (writer.pendingPrefix.endsWith("~~")) writer.pendingPrefix = writer.pendingPrefix.slice(0, -2);
    else writer.writeSuffix("~~");
    if (!/^[.,;:!?)]/.test(getFollowingText(element))) writer.pendingSeparator ||= " ";
  }

  /**
   * Writes the `text` of a graphic on the line of the text beside it.
   * @param {string} text
   * @param {Visibility} visibility
   */
  #writeGraphic(text, visibility) {
    if (text === "") return;
    const { writer } = this;
    // A label's mark precedes the label's own text.
    let row = visibility.name === "label" ? visibility : visibility.parent;
    for (let depth = 0; row?.parent && depth < 2 && row.element.textContent.trim() === "" && !isCellBox(row); depth++) row = row.parent;
    const isInRow = row !== null && (isFlexRow(row) || isCellBox(row) || getRect(row).height < 40) && getRect(visibility).height <= MAX_ICON_SIZE_PX;
    const previousElement = writer.previousVisibility?.element;
    if (isInRow && previousElement && row?.element.contains(previousElement)) writer.pendingNewlineCount = 0;
    writer.pendingSeparator ||= " ";
    writer.writeText(text, visibility);
    writer.pendingSeparator = " ";
    if (isInRow) this.#attachedElement = row?.element ?? null;
  }

  /**
   * @param {Visibility} visibility
   * @param {"::before" | "::after"} pseudoElement
   */
  #writeGeneratedContent(visibility, pseudoElement) {
    const content = this.#generatedContent.readContent(visibility, pseudoElement);
    if (!content) return;
    const { writer } = this;
    const { text, style, isIcon, isSeparate } = content;
    if (isIcon) {
      const isLarge = parseFloat(style.width) > MAX_ICON_SIZE_PX || parseFloat(style.height) > MAX_ICON_SIZE_PX;
      const name = isShortName(text) ? text : !isLarge && this.#icons.describeIcon(visibility, style, pseudoElement, this.openRows.length > 0);
      return this.#writeGraphic(name || "", visibility);
    }
    // A sign or a currency symbol stays attached to its number.
    const space = isSeparate && !/^[-−+\p{Sc}%:,.]$/u.test(text) ? " " : "";
    const isBefore = pseudoElement === "::before";
    const previousWriteCount = writer.writeCount;
    if (!isBefore && this.startWriteCounts.at(-1) !== previousWriteCount && isInlineDisplay(style.display)) writer.pendingNewlineCount = 0;
    super.visitText(isBefore ? text + space : space + text, { ...visibility, whiteSpaceCollapse: style.getPropertyValue("white-space-collapse") });
    if (isBefore && writer.writeCount > previousWriteCount && text.length < 12 && visibility.element.firstElementChild && isSeparate) this.#attachedElement = visibility.element;
  }
}
