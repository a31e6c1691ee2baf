// Collects a virtualized table by the keys of its cells, one range of rows at a time.

/** After this many row ranges without a new cell, the scroller is past the table's end. */
const MAX_IDLE_RANGES = 5;
const MAX_RETRIES = 2;

/**
 * Returns the elements that scroll `table` on each axis.
 * @param {TableModel} table
 * @param {Element[]} candidateScrollers
 */
function findTableScrollers({ root, rows }, candidateScrollers) {
  // The outer cells may be in pinned columns.
  const lastRow = [...rows.values()][rows.size - 1];
  const boxes = [];
  for (let box = lastRow[lastRow.length >> 1].visibility?.element ?? null; box; box = getFlatTreeParent(box)) boxes.push(box);
  // A scrollbar beside the table comes before the page's own.
  boxes.splice(boxes.indexOf(root.element) + 1, 0, ...candidateScrollers);
  /** @type {(box: Element, axis: "overflowX" | "overflowY") => boolean} */
  const isScrollable = (box, axis) => box === document.scrollingElement || /auto|scroll/.test(getComputedStyle(box)[axis]);
  const hasAllColumns = listColumnKeys(rows).length >= (Number(root.element.ariaColCount) || Infinity);
  return {
    vertical: boxes.find((box) => box.scrollHeight > box.clientHeight + 1 && isScrollable(box, "overflowY")),
    horizontal: hasAllColumns ? undefined : boxes.find((box) => box.scrollWidth > box.clientWidth + 1 && isScrollable(box, "overflowX")),
  };
}

class TableCollector {
  #table;
  #scrollers;
  /** @type {Map<number, Map<number, TableCell>>} */
  #cellsByRow = new Map();
  #cellCount = 0;
  /** @type {number[]} The rows of the last `#readCells`. */
  #renderedRowKeys = [];
  /** @type {Set<number>} The rows that have a header or a merged cell, and so may have fewer cells. */
  #spanningRowKeys = new Set();

  /**
   * @param {TableModel} table
   * @param {Element[]} candidateScrollers
   */
  constructor(table, candidateScrollers) {
    this.#table = table;
    this.#scrollers = findTableScrollers(table, candidateScrollers);
  }

  /** @returns {CollectionSteps} */
  *collectCells() {
    const { element: root, style } = this.#table.root;
    const { vertical, horizontal } = this.#scrollers;
    const declaredRowCount = Number(root.ariaRowCount);
    this.#readCells();
    const initialCellCount = this.#cellCount;
    if (vertical?.scrollTop) scrollAndNotify(vertical, { top: 0 });
    if (horizontal?.scrollLeft) scrollAndNotify(horizontal, { left: 0 });
    yield;
    let [columnDirection, idleRangeCount, isAtEnd] = [style.direction === "rtl" ? -1 : 1, 0, false];
    while (!collection.isStepLimitReached && !isAtEnd) {
      const previousCellCount = this.#cellCount;
      yield* this.#scanRowRange(columnDirection);
      // A busy page may have rendered some cells only after they were passed.
      for (let retryCount = 0; retryCount < MAX_RETRIES && this.#hasIncompleteRow(this.#renderedRowKeys) && !collection.isStepLimitReached; retryCount++) {
        yield;
        yield* this.#scanRowRange((columnDirection = -columnDirection));
      }
      if (collection.isStepLimitReached) break;
      columnDirection = -columnDirection;
      idleRangeCount = this.#cellCount === previousCellCount ? idleRangeCount + 1 : 0;
      const previousTop = vertical?.scrollTop ?? 0;
      const hasAllRows = declaredRowCount > 0 && this.#cellsByRow.size > declaredRowCount;
      if (vertical && !hasAllRows) {
        const rowRects = Array.from(root.querySelectorAll("[role=row], tr"), (row) => row.getBoundingClientRect());
        scrollAndNotify(vertical, { top: previousTop + computeScrollStep(rowRects, getScrollport(vertical), 1) });
      }
      isAtEnd = (vertical?.scrollTop ?? 0) === previousTop || idleRangeCount > MAX_IDLE_RANGES;
      if (!isAtEnd) yield;
    }
    if (!isAtEnd) this.#dropUnfinishedRows();
    if (this.#cellCount > initialCellCount) collectedTables.set(root, this.#listRows());
    if (collectedTables.has(root) && this.#hasIncompleteRow([...this.#cellsByRow.keys()])) {
      const columnCount = listColumnKeys(this.#listRows()).length;
      const readCount = this.#cellsByRow.values().reduce((count, cells) => Math.min(count, cells.size), columnCount);
      collection.omissions.push({ virtualized_columns: { read_count: readCount, total_count: columnCount } });
    }
    // `OmissionTracker` reports a table that declares its size.
    if (!isAtEnd && !(declaredRowCount > 0)) collection.omissions.push({ virtualized_rows: { read_count: this.#cellsByRow.size, total_count: null } });
  }

  /**
   * Reads the rows in view, from one side of the table to the other.
   * @param {number} direction
   * @returns {CollectionSteps}
   */
  *#scanRowRange(direction) {
    this.#readCells();
    const { horizontal } = this.#scrollers;
    if (!horizontal) return;
    const previousCellCount = this.#cellCount;
    while (!collection.isStepLimitReached) {
      const previousLeft = horizontal.scrollLeft;
      scrollAndNotify(horizontal, { left: previousLeft + direction * horizontal.clientWidth * 0.9 });
      if (horizontal.scrollLeft === previousLeft) break;
      yield;
      this.#readCells();
    }
    // Only the rows are virtualized.
    if (this.#cellCount === previousCellCount && this.#cellsByRow.size <= this.#table.rows.size && this.#hasAllColumns(this.#table.rows)) this.#scrollers.horizontal = undefined;
  }

  /**
   * Whether `rows` has every column seen so far.
   * @param {TableModel["rows"]} rows
   */
  #hasAllColumns(rows) {
    return listColumnKeys(rows).length === listColumnKeys(this.#listRows()).length;
  }

  /** @param {number[]} rowKeys */
  #hasIncompleteRow(rowKeys) {
    if (!this.#scrollers.horizontal) return false;
    const columnCount = listColumnKeys(this.#listRows()).length;
    return rowKeys.some((key) => !this.#spanningRowKeys.has(key) && (this.#cellsByRow.get(key)?.size ?? 0) < columnCount);
  }

  #listRows() {
    return new Map(Array.from(this.#cellsByRow, ([key, cells]) => [key, [...cells.values()]]));
  }

  #readCells() {
    const root = this.#table.root.element;
    const visibility = computeVisibilityFromRoot(root);
    const table = visibility && (ARIA_TABLE_PATTERN.test(root.role ?? root.localName) ? buildAriaTable(visibility) : buildGridTable(visibility, true));
    this.#renderedRowKeys = [...(table?.rows.keys() ?? [])];
    for (const [rowKey, cells] of table?.rows ?? []) {
      const isSpanning = (/** @type {TableCell} */ { isHeader, visibility: cell }) => isHeader || (cell !== undefined && (cells.length === 1 || getColumnSpan(cell.element) > 1));
      if (cells.some(isSpanning)) this.#spanningRowKeys.add(rowKey);
      const knownCells = this.#cellsByRow.get(rowKey) ?? new Map();
      this.#cellsByRow.set(rowKey, knownCells);
      for (const { columnKey, isHeader, visibility: cell } of cells) {
        // An empty cell may be waiting for its data.
        if (!cell || knownCells.get(columnKey)?.markedText) continue;
        this.#cellCount += Number(!knownCells.has(columnKey));
        knownCells.set(columnKey, { columnKey, isHeader, markedText: readCellText(cell) });
      }
    }
  }

  /** The rows of an unfinished range would appear to have empty cells. */
  #dropUnfinishedRows() {
    const columnCount = listColumnKeys(this.#listRows()).length;
    for (const [key, cells] of [...this.#cellsByRow].sort(([a], [b]) => b - a)) {
      if (cells.size === columnCount || this.#cellsByRow.size <= this.#table.rows.size) return;
      this.#cellsByRow.delete(key);
    }
  }
}

/** @param {Visibility} cell */
function readCellText(cell) {
  const content = createNotationVisitor(lastRead.options, lastRead.limit, undefined);
  content.openRows.push({ nextColumn: 0, lastCellColumn: 0, remainingRowSpans: [], isSingleLine: true });
  walkRenderedTree({ ...cell, parent: createPlaceholder("td", "table-cell", cell) }, content);
  return content.finishSegments().join("");
}
