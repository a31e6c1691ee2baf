// Wraps the visitor of a format with what every read needs: the order of tables, collected rows, tab labels, and a
// record of what is left out.

/** @typedef {{ lines: RecordedLine[], items: ExtractedItem[], omissions: OmissionTracker }} CollectedRegion */

/** @type {Map<Element, CollectedRegion>} The content of each virtualized list, by its root. */
const collectedRegions = new Map();
/** @type {Map<Element, TableModel["rows"]>} The cells of each virtualized table, by its root. */
const collectedTables = new Map();

const MIN_SCROLLER_HEIGHT_PX = 40;

/** @returns {Element | null} */
function findFragmentTarget() {
  if (location.hash.length < 2) return null;
  const fragment = new URLSearchParams(`id=${location.hash.slice(1).replaceAll("+", "%2B").replaceAll("&", "%26")}`).get("id") ?? "";
  // Hash routers put the ID in a query, and sanitized Markdown adds a prefix to it.
  const ids = [fragment, `user-content-${fragment}`, /[?&]id=([^&]+)/.exec(fragment)?.[1] ?? fragment, fragment.split("#").at(-1) ?? ""];
  return ids.values().map((id) => document.getElementById(id) ?? document.getElementsByName(id)[0]).find(Boolean) ?? null;
}

/** @implements {Visitor} */
class PageVisitor {
  #content;
  #notation;
  #usesCollected;
  #index;
  #repeatedRows;
  #fragmentTarget;
  omissions = new OmissionTracker();
  /** @type {Map<Element, Element>} The parent of each concealed element. */
  concealedElements = new Map();
  /** @type {Element[]} The boxes whose content overflows them. */
  scrollers = [];
  /** @type {TableModel[]} */
  tables = [];
  /** @type {Map<Element, TableModel | null>} `null` once the cell's table has been visited. */
  #tablesByCell = new Map();
  /** @type {Set<Element>} */
  #visitedSvgLayers = new Set();

  /**
   * @param {NotationVisitor | ItemVisitor} content
   * @param {{ usesCollected?: boolean, fragmentTarget?: Element | null, index?: ElementIndex | null }} options
   */
  constructor(content, { usesCollected = false, fragmentTarget = null, index = null }) {
    this.#index = index;
    this.#repeatedRows = index && new RepeatedRowReader(index);
    this.#content = content;
    this.#notation = content instanceof NotationVisitor ? content : null;
    this.#usesCollected = usesCollected && collectedRegions.size + collectedTables.size > 0;
    this.#fragmentTarget = fragmentTarget;
  }

  isFull = () => this.#content.isFull();

  /** @type {NonNullable<Visitor["substituteElement"]>} */
  substituteElement(element, visibility) {
    const region = this.#usesCollected && collectedRegions.get(element);
    if (region) {
      this.omissions.mergeTracker(region.omissions);
      if (this.#content instanceof ItemVisitor) this.#content.addItems(region.items);
      if (!this.#notation || region.lines.length > 0) return { visibility: { ...createPlaceholder("div", "block", visibility), collectedLines: region.lines }, children: [] };
    }
    if (!this.#notation) return undefined;
    if (hasExpandedElements && panelLabels.has(element)) return null;
    const isPlain = (visibility.isPlain = this.#index?.isPlain(visibility) ?? false);
    if (isPlain && !visibility.rect && this.#tablesByCell.size === 0) return undefined;
    const mayRepeat = isPlain && visibility.name === "tr" && this.#tablesByCell.size === 0 && !element.contains(this.#fragmentTarget);
    const markedText = mayRepeat && this.#repeatedRows?.readRow(visibility);
    if (markedText) return { visibility: { ...createPlaceholder("div", "block", visibility), collectedLines: [{ markedText, top: 0 }] }, children: [] };
    if (!isPlain && visibility.rect && isClonedSlide(element)) return null;
    if (visibility.name === "svg" && element.querySelector("text, foreignObject") && !getFormula(element)) {
      if (this.#visitedSvgLayers.has(element)) return null;
      const layers = listSvgLayers(visibility);
      for (const layer of layers) this.#visitedSvgLayers.add(layer.element);
      return { visibility, children: layOutSvgLabels(layers) };
    }
    if (!this.#tablesByCell.has(element)) this.#addTable(visibility);
    const table = this.#tablesByCell.get(element);
    if (!table) return table;
    for (const cells of table.rows.values()) for (const cell of cells) if (cell.visibility) this.#tablesByCell.set(cell.visibility.element, null);
    const rows = (this.#usesCollected && collectedTables.get(table.root.element)) || table.rows;
    this.omissions.inspectTable(table.root.element, rows);
    return layOutTable(table.root, rows);
  }

  /** @param {Visibility} visibility */
  #addTable(visibility) {
    // A later row of a known table must not start another one.
    const firstChild = visibility.rect && this.#tablesByCell.size > 0 && visibility.element.firstElementChild;
    const table = firstChild && this.#tablesByCell.has(firstChild) ? null : detectTable(visibility);
    const cells = table ? Array.from(table.rows.values().flatMap((row) => row.flatMap((cell) => cell.visibility?.element ?? []))) : [];
    if (!table || cells.some((cell) => this.#tablesByCell.has(cell))) return;
    const isPartlyCollected = this.#usesCollected && !collectedTables.has(table.root.element) && collectedRegions.keys().some((root) => table.root.element.contains(root));
    if (isPartlyCollected) return;
    this.tables.push(table);
    for (const cell of cells) this.#tablesByCell.set(cell, table);
    for (const copy of table.copies ?? []) this.#tablesByCell.set(copy, null);
  }

  /** @type {Visitor["enterElement"]} */
  enterElement(element, visibility) {
    const notation = this.#notation;
    if (notation) {
      if (element === this.#fragmentTarget) notation.writer.isFragmentPending = true;
      const label = hasExpandedElements && labelsByPanel.get(element);
      visibility.isSectionLabel = hasExpandedElements && expansionControls.has(element);
      if (label) notation.writePanelLabel(label, visibility);
    }
    this.#content.enterElement(element, visibility);
    if (visibility.isPlaceholder) return this.#writeCollectedLines(visibility);
    if (!visibility.isPlain) this.omissions.inspectElement(element, visibility);
    const { rect } = visibility;
    if (rect && rect.height >= MIN_SCROLLER_HEIGHT_PX && visibility.style.overflowY !== "visible" && element.firstElementChild) this.scrollers.push(element);
  }

  /** @param {Visibility} placeholder */
  #writeCollectedLines(placeholder) {
    for (const { markedText, frame } of placeholder.collectedLines ?? []) {
      if (!frame) this.#notation?.writer.writeCollectedText(markedText, placeholder);
      else if (frame.isConnected) this.visitFrame(frame);
    }
  }

  /** @type {Visitor["enterElement"]} */
  leaveElement(element, visibility) {
    this.#notation?.leaveElement(element, visibility);
  }

  /** @type {NonNullable<Visitor["visitText"]>} */
  visitText(text, visibility) {
    this.#notation?.visitText(text, visibility);
  }

  /** @param {Element} element */
  visitHiddenElement(element) {
    if (this.#content instanceof ItemVisitor) this.#content.visitHiddenElement(element);
    else if (this.#fragmentTarget && element.contains(this.#fragmentTarget)) this.#content.writer.isFragmentPending = true;
  }

  /** @type {NonNullable<Visitor["visitConcealedElement"]>} */
  visitConcealedElement(element, parent) {
    if (element.firstChild || element.shadowRoot) this.concealedElements.set(element, parent.element);
  }

  /** @param {Element} frame */
  visitFrame(frame) {
    this.#content.visitFrame(frame);
  }
}
