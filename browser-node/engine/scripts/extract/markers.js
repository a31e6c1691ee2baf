// Inserts markers into the visible text where elements start and end. The node builds markdown, the outline and the
// main content from them (see `document.rs` in `common/extract`), so all three use the same definition of visibility as the text.

/** @typedef {"headings" | "structure" | "layout"} DetailLevel */
/** @typedef {[kind: string, numericValue?: number, value?: string]} MarkerData */

/** Unicode noncharacters, which are reserved for internal use. They are stripped from all page content. */
const [MARKER_START, MARKER_END, MARKER_CLOSE] = ["\ufdd0", "\ufdd1", "\ufdd2"];
const STRIPPED_CHAR_PATTERN = /[\u00ad\ufdd0-\ufdd2]/g;
/** @type {Map<string | null, string>} By tag or role. */
const MARKER_KINDS_BY_NAME = new Map(
  Object.entries({
    cell: "td th cell gridcell columnheader rowheader",
    code: "code kbd samp tt",
    emphasis: "em i",
    item: "li listitem",
    list: "ul ol menu list",
    quote: "blockquote",
    row: "tr row",
    strong: "strong b",
    table: "table grid treegrid",
  }).flatMap(([kind, names]) => names.split(" ").map((name) => [name, kind])),
);
/** @type {Map<string | null, string>} By tag or role. Passages are labelled with these, so every level marks them. A block bounds its terms. */
const TERM_KINDS_BY_NAME = new Map(Object.entries({ dt: "term", summary: "term", term: "term", dd: "definition", definition: "definition", dl: "block", details: "block" }));
const MARKER_KINDS_BY_DISPLAY = new Map([["table", "table"], ["table-row", "row"], ["table-cell", "cell"]]);

/**
 * Returns 1 to 6, or 0 if `element` is not a heading.
 * @param {Element} element
 */
function getHeadingLevel(element) {
  const tagLevel = /^h[1-6]$/.test(element.localName) ? Number(element.localName[1]) : 0;
  // A form's field hides the property that has its name.
  if (tagLevel === 0 && String(element.role).trim().toLowerCase() !== "heading") return 0;
  return Math.min(Math.max(parseInt(element.ariaLevel ?? "") || tagLevel || 2, 1), 6);
}

/** @param {Element} cell */
const isHeaderCell = (cell) => cell.localName === "th" || cell.role === "columnheader" || cell.closest("thead") !== null;

/** @param {Element} element */
function getImageAltText(element) {
  if (element.localName === "img") return toSingleLine(element.getAttribute("alt") ?? element.ariaLabel, 2000);
  if (element.localName === "svg" && element.ariaHidden !== "true") {
    return toSingleLine(element.ariaLabel ?? element.querySelector(":scope > title")?.textContent, 2000);
  }
  return element.role === "img" && element.textContent.trim() === "" ? toSingleLine(element.ariaLabel, 2000) : "";
}

/**
 * Returns the URL of `image`. A lazy image that has not loaded has it only in its attributes.
 * @param {Element} image
 */
function getImageUrl(image) {
  if (!(image instanceof HTMLImageElement)) return "";
  const getLastCandidate = (/** @type {string | null | undefined} */ srcset) => srcset?.trim().split(/,\s+/).at(-1)?.split(/\s/)[0];
  const sources = [image.currentSrc, image.dataset.src, image.getAttribute("src"), getLastCandidate(image.srcset), getLastCandidate(image.dataset.srcset)];
  sources.push(getLastCandidate(image.closest("picture")?.querySelector("source")?.srcset));
  return sources.map((source) => source && filterHttpUrl(URL.parse(source, image.baseURI)?.href)).find(Boolean) ?? "";
}

/**
 * Whether the marker of `visibility`'s element has its layout. Of a block's inline elements, only the first has one: its
 * class often names the whole line, and a marker for each would multiply the size of highlighted code.
 * @param {Visibility} visibility
 */
function needsLayout({ element, display, parent }) {
  if (display !== "inline") return display !== "ruby" && display !== "math";
  return parent?.display !== "inline" && element.previousElementSibling === null && element.hasAttribute("class");
}

/**
 * Returns the tag, `id`, names, `role` and bounds of `element`, and whether it is fixed or modal.
 * @param {Element} element
 * @param {Visibility} visibility
 */
function describeLayout(element, { rect, style, isSectionLabel }) {
  const getAttribute = (/** @type {string} */ name) => element.getAttribute(name)?.slice(0, 200) ?? "";
  const attributeValues = [getAttribute("id"), ["class", "itemprop", "data-testid"].map(getAttribute).join(" ").trim(), getAttribute("role")];
  const bounds = rect ? [rect.left + scrollX, rect.top + scrollY, rect.width, rect.height] : [0, 0, 0, 0];
  // A FAQ's question is content, although it is a button.
  return [isSectionLabel ? "summary" : element.localName, ...attributeValues, bounds.map(Math.round), style.position === "fixed" || element.matches(":modal")];
}

/** @param {unknown[]} marker */
const serializeMarker = (marker) => MARKER_START + JSON.stringify(marker).replace(STRIPPED_CHAR_PATTERN, "") + MARKER_END;

class MarkerWriter {
  #markerDetail;
  /** @type {boolean[]} For each open element, whether it has a marker. */
  #hasMarkerStack = [];
  /** @type {string[]} Buffered until the next text, so that an element without text produces no marker. */
  #pendingMarkers = [];
  /** @type {Map<Element | null, number>} */
  #nextColumnByRow = new Map();
  remainingChars;

  /**
   * @param {DetailLevel} detail
   * @param {number} maxChars
   */
  constructor(detail, maxChars) {
    this.#markerDetail = detail;
    this.remainingChars = maxChars;
  }

  /**
   * @param {Visibility} visibility
   * @param {MarkerData | null} knownMarker The element's marker, if the caller has already classified it.
   */
  enterElement(visibility, knownMarker) {
    const hasLayout = this.#markerDetail === "layout" && needsLayout(visibility);
    const markerData = this.#classifyElement(visibility.element, visibility, knownMarker) ?? (hasLayout ? ["block"] : null);
    this.openMarker(markerData && hasLayout ? [markerData[0], markerData[1] ?? 0, markerData[2] ?? "", describeLayout(visibility.element, visibility)] : markerData);
  }

  /** @param {unknown[] | null} marker */
  openMarker(marker) {
    this.#hasMarkerStack.push(marker !== null);
    if (marker) this.#pendingMarkers.push(serializeMarker(marker));
  }

  /** Returns `MARKER_CLOSE` if the element's marker has been written, and otherwise "". */
  leaveElement() {
    return this.#hasMarkerStack.pop() && this.#pendingMarkers.pop() === undefined ? MARKER_CLOSE : "";
  }

  /** Returns and clears `#pendingMarkers`, which must be written before the next text or frame. */
  flushMarkers() {
    if (this.#pendingMarkers.length === 0) return "";
    const markers = this.#pendingMarkers.splice(0).join("");
    this.remainingChars -= markers.length;
    return markers;
  }

  /**
   * @param {Element} element
   * @param {Visibility} visibility
   * @param {MarkerData | null} knownMarker
   * @returns {MarkerData | null}
   */
  #classifyElement(element, visibility, knownMarker) {
    const level = visibility.isPlain && !/^h\d/.test(visibility.name) ? 0 : getHeadingLevel(element);
    if (level > 0) return ["heading", level];
    const role = visibility.isPlain ? null : element.role;
    const termKind = visibility.isSectionLabel ? "term" : (TERM_KINDS_BY_NAME.get(role) ?? TERM_KINDS_BY_NAME.get(visibility.name));
    if (this.#markerDetail === "headings") return termKind ? [termKind] : null;
    const url = (visibility.name === "a" || visibility.name === "area") && getLinkUrl(element);
    if (url) return ["link", 0, url];
    if (knownMarker && knownMarker[0] !== "cell" && knownMarker[0] !== "item") return knownMarker;
    if (isCodeBlock(element, visibility)) return ["codeBlock", 0, detectCodeLanguage(element)];
    if (role === "presentation" || role === "none") return null;
    const kind = MARKER_KINDS_BY_NAME.get(role) ?? MARKER_KINDS_BY_NAME.get(visibility.name) ?? MARKER_KINDS_BY_DISPLAY.get(visibility.display) ?? termKind;
    if (knownMarker?.[0] === "item") return knownMarker;
    if (kind === "emphasis" && !element.firstChild) return null;
    if (kind !== "cell") return kind ? [kind] : null;
    // The placeholder has the marker of a modelled cell.
    if (visibility.parent?.isPlaceholder) return null;
    return ["cell", knownMarker?.[1] ?? this.#takeColumn(element.parentElement), isHeaderCell(element) ? "header" : ""];
  }

  /** @param {Element | null} row */
  #takeColumn(row) {
    const column = this.#nextColumnByRow.get(row) ?? 0;
    this.#nextColumnByRow.set(row, column + 1);
    return column;
  }
}
