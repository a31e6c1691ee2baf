// Finds the rows and columns of tables that are not laid out as `<table>`: ARIA grids, CSS grids and aligned flex rows.

/**
 * @typedef {object} TableCell
 * @property {number} columnKey
 * @property {boolean} isHeader
 * @property {Visibility} [visibility]
 * @property {string} [markedText] Replaces `visibility` in a cell that was collected by scrolling.
 */

/**
 * @typedef {object} TableModel
 * @property {Visibility} root
 * @property {Map<number, TableCell[]>} rows By sort key.
 * @property {Element[]} [copies] Cells that repeat one in `rows`.
 * @property {boolean} hasStableKeys Whether a cell keeps its keys when the table is scrolled.
 */

const ARIA_TABLE_PATTERN = /^(table|grid|treegrid)$/;
const ARIA_CELL_PATTERN = /^(cell|gridcell|columnheader|rowheader)$/;
/** Content that makes a box a card or a page section, and not a cell. */
const SECTION_SELECTOR = "h1, h2, h3, h4, h5, h6, article, section, aside, nav, main, header, footer, figure, table, form, iframe, canvas, video";
const ALIGNMENT_TOLERANCE_PX = 3;

/**
 * Returns the table of which `visibility` is the root, the first row or the first cell.
 * @param {Visibility} visibility
 * @returns {TableModel | null}
 */
function detectTable(visibility) {
  const { element, name, display, parent, rect } = visibility;
  if (name === "table" && element instanceof HTMLTableElement) {
    const hasTableLayout = () => [element.rows[0], element.rows[element.rows.length - 1]].every((row) => !row || /^(table-row|none)$/.test(getComputedStyle(row).display));
    const container = findSplitTableContainer(element, visibility);
    if (container) return buildAriaTable(container, true);
    return element.ariaRowCount !== null || !hasTableLayout() ? buildAriaTable(visibility) : null;
  }
  if (!visibility.isPlain && ARIA_TABLE_PATTERN.test(element.role ?? "")) return buildAriaTable(visibility);
  if (!rect) return null;
  const isGrid = display.endsWith("grid");
  const gridTable = isGrid && element.childElementCount > 1 ? buildGridTable(visibility, false) : null;
  if (gridTable || !parent) return gridTable;
  const positionedTable = visibility.position === "absolute" && element.childElementCount > 2 && buildPositionedRowTable(visibility, parent);
  if (positionedTable) return positionedTable;
  if (isGrid || display === "flex") return buildRowTable(visibility, parent);
  return visibility.position === "absolute" && !element.previousElementSibling && parent.element.childElementCount >= 6 ? buildGridTable(parent, true) : null;
}

/** @param {Element} cell */
const getColumnSpan = (cell) => Math.max(Number(cell.ariaColSpan ?? cell.getAttribute("colspan")) || 1, 1);

/**
 * Returns the ancestor that holds the other parts of `table`, if a fixed header or pinned columns are tables of their own.
 * @param {HTMLTableElement} table
 * @param {Visibility} visibility
 */
function findSplitTableContainer(table, visibility) {
  const rect = getRect(visibility);
  const isHeaderOnly = table.rows.length <= 3 && table.querySelector("th") !== null && table.querySelector("tbody td") === null;
  const isOtherPart = (/** @type {Element} */ other) => {
    const { left, top, width, height } = other.getBoundingClientRect();
    const isBody = isHeaderOnly && Math.abs(left - rect.left) < 5 && Math.abs(width - rect.width) < 25 && top - rect.bottom < 10;
    const isOverlay = Math.abs(left - rect.left) < 2 && Math.abs(top - rect.top) < 2;
    return other !== table && height > 0 && !table.contains(other) && (isBody || isOverlay);
  };
  for (let [container, depth] = [visibility.parent, 0]; container && depth < 6; [container, depth] = [container.parent, depth + 1]) {
    const tables = container.element.getElementsByTagName("table");
    if (tables[0] !== table || tables[8]) return null;
    if (tables[1]) return isOtherPart(tables[1]) && Array.from(tables).every((other) => other.getBoundingClientRect().top < getRect(container).bottom && other.getBoundingClientRect().top <= tables[1].getBoundingClientRect().bottom + 10) ? container : null;
  }
  return null;
}

/**
 * @param {Visibility} root
 * @param {boolean} isSplit Whether `root` holds several tables, whose columns match only by position.
 * @returns {TableModel | null}
 */
function buildAriaTable(root, isSplit = false) {
  /** @type {{ row: Element, visibility: Visibility }[]} */
  const cells = [];
  /** @type {Element[]} */
  const openRows = [];
  walkRenderedTree(root, {
    isFull: () => false,
    enterElement(element, visibility) {
      const row = openRows.at(-1);
      if (element.role === "row" || element.localName === "tr") {
        openRows.push(element);
      } else if (row && (ARIA_CELL_PATTERN.test(element.role ?? "") || element instanceof HTMLTableCellElement)) {
        if (isVisible(visibility)) cells.push({ row, visibility: { ...visibility } });
        visibility.isAtomic = true;
      }
    },
    leaveElement: (element) => void (element === openRows.at(-1) && openRows.pop()),
  });
  const getIndex = (/** @type {string | null} */ value) => Number(value ?? NaN);
  const getRowIndex = (/** @type {typeof cells[0]} */ { row, visibility }) => getIndex(row.ariaRowIndex ?? visibility.element.ariaRowIndex);
  const isHeaderRow = (/** @type {Element} */ row) => row.querySelector("[role=columnheader]") !== null || row.closest("thead") !== null;
  const hasRowIndexes = cells.every((cell) => getRowIndex(cell) >= 0 || isHeaderRow(cell.row));
  const hasColumnIndexes = cells.every(({ visibility }) => getIndex(visibility.element.ariaColIndex) >= 0);
  const rowElements = [...new Set(cells.map(({ row }) => row))];
  /** @type {Map<Element, number>} */
  const positionsByRow = new Map(rowElements.map((row, index) => [row, index]));
  if (!hasRowIndexes && cells.every(({ visibility }) => getRect(visibility).width > 0)) {
    // Pinned columns are in rows of their own, at the same height.
    for (const { row, visibility } of cells.toReversed()) positionsByRow.set(row, Math.round((row.getClientRects()[0] ?? getRect(visibility)).top / 2));
  }
  const getRowKey = (/** @type {typeof cells[0]} */ cell) => {
    const position = positionsByRow.get(cell.row) ?? 0;
    if (hasRowIndexes && getRowIndex(cell) >= 0) return getRowIndex(cell);
    // A fixed header stays above the rows that scroll under it.
    return hasRowIndexes || (isSplit && isHeaderRow(cell.row)) ? position - 1e6 : position;
  };
  const direction = root.style.direction === "rtl" ? -1 : 1;
  /** @type {TableModel["rows"]} */
  const rows = new Map();
  /** @type {Element[]} */
  const copies = [];
  /** @type {number[]} */
  const columnEdges = [];
  /** @type {number[]} The last row that a cell spans, in each column. */
  const lastRowIndexesByColumn = [];
  const snapToEdge = (/** @type {number} */ x) => columnEdges.find((edge) => Math.abs(edge - x) < 10) ?? columnEdges[columnEdges.push(x) - 1];
  for (const [rowKey, rowCells] of Map.groupBy(cells, getRowKey)) {
    let nextColumn = 0;
    const sortedCells = hasColumnIndexes ? rowCells : sortByKey(rowCells, ({ visibility }) => direction * getRect(visibility).left);
    /** @type {Map<number, TableCell>} */
    const cellsByColumn = new Map();
    for (const { visibility } of sortedCells) {
      const { element } = visibility;
      while (lastRowIndexesByColumn[nextColumn] >= rows.size) nextColumn++;
      lastRowIndexesByColumn[nextColumn] = rows.size + (Number(element.ariaRowSpan ?? element.getAttribute("rowspan")) || 1) - 1;
      const columnKey = hasColumnIndexes ? getIndex(element.ariaColIndex) : isSplit ? snapToEdge(direction * getRect(visibility).left) : nextColumn;
      nextColumn += Math.min(getColumnSpan(element), 1000);
      // A pinned column may be a copy that covers its original.
      const isCopy = cellsByColumn.get(columnKey)?.visibility?.element.textContent.trim() === element.textContent.trim();
      if (isCopy) copies.push(element);
      else cellsByColumn.set(cellsByColumn.has(columnKey) ? columnKey + 0.5 : columnKey, { columnKey, isHeader: isHeaderCell(element), visibility });
    }
    rows.set(rowKey, Array.from(cellsByColumn, ([columnKey, cell]) => ({ ...cell, columnKey })));
  }
  const hasSeveralColumns = rows.values().some((row) => row.length > 1);
  const hasAllColumns = rows.values().some((row) => row.length >= Number(root.element.ariaColCount));
  return hasSeveralColumns ? { root, rows, copies, hasStableKeys: !isSplit && hasRowIndexes && (hasColumnIndexes || hasAllColumns) } : null;
}

/**
 * Returns the visible boxes directly inside `parent`, or `null` if it also has text of its own.
 * @param {Visibility} parent
 * @returns {Visibility[] | null}
 */
function listChildBoxes(parent) {
  const boxes = [];
  for (const child of listRenderedChildren(parent)) {
    if (child instanceof Text && child.data.trim() !== "") return null;
    const visibility = child instanceof Element && computeVisibility(child, parent);
    if (!visibility) continue;
    const isRowWrapper = visibility.display === "contents" || (visibility.display === "grid" && visibility.style.gridTemplateColumns.startsWith("subgrid"));
    const childBoxes = isRowWrapper ? listChildBoxes(visibility) : isVisible(visibility) ? [visibility] : [];
    if (!childBoxes) return null;
    for (const box of childBoxes) boxes.push(box);
  }
  return boxes;
}

/**
 * Whether `cells` could be the first row of a table: each is one short line of text.
 * @param {Visibility[]} cells
 */
function isPlausibleFirstRow(cells) {
  const isSimple = (/** @type {Visibility} */ { element }) =>
    element instanceof HTMLElement &&
    element.textContent.length < 300 &&
    !element.matches(`${SECTION_SELECTOR}, li, a, button`) &&
    !element.querySelector(`${SECTION_SELECTOR}, ul, ol`) &&
    !element.innerText.trim().includes("\n");
  return cells.length > 1 && cells.every(isSimple) && cells.filter(({ element }) => element.textContent.trim() !== "").length >= Math.min(cells.length - 1, Math.ceil(cells.length * 0.6));
}

/**
 * Builds a model from `rows` of boxes, unless they are cards or do not form columns.
 * @param {Visibility} root
 * @param {Visibility[][]} rows
 * @returns {TableModel | null}
 */
function buildAlignedTable(root, rows) {
  const [firstRow] = rows;
  if (rows.length < 2) return null;
  const getAppearance = (/** @type {Visibility[]} */ row) => {
    const { style, element } = row[row.length - 1];
    return [style.fontWeight, style.fontSize, style.color, style.textTransform, element.localName].join();
  };
  const hasHeader = getAppearance(firstRow) !== getAppearance(rows[1]);
  if ((rows.length === 2 && firstRow.length === 2 && !hasHeader) || !isPlausibleFirstRow(firstRow) || root.element.closest(NAVIGATION_SELECTOR)) return null;
  const findColumn = (/** @type {Visibility} */ cell) => {
    const { left, right } = getRect(cell);
    return firstRow.findIndex((other) => Math.abs(getRect(other).left - left) <= ALIGNMENT_TOLERANCE_PX || Math.abs(getRect(other).right - right) <= ALIGNMENT_TOLERANCE_PX);
  };
  const columnsByRow = rows.map((row) => row.map(findColumn));
  const isFullRow = (/** @type {number[]} */ columns) => columns.length === firstRow.length && columns.every((column, index) => column === index);
  const isSpanningRow = (/** @type {number[]} */ columns) => columns.every((column, index) => column > (columns[index - 1] ?? -1));
  const cells = rows.flat();
  const isCard = (/** @type {Visibility} */ { element }) => element.matches(SECTION_SELECTOR) || element.querySelector(SECTION_SELECTOR) !== null;
  const filledColumnCount = firstRow.filter((_cell, column) => rows.some((row) => row[column]?.element.textContent.trim())).length;
  const isTable = columnsByRow.filter(isFullRow).length >= 0.75 * rows.length && columnsByRow.every(isSpanningRow) && cells.filter(isCard).length <= 0.1 * cells.length && filledColumnCount > 1;
  if (!isTable) return null;
  const toCells = (/** @type {Visibility[]} */ row, /** @type {number} */ rowIndex) =>
    row.map((visibility, index) => ({ columnKey: columnsByRow[rowIndex][index], isHeader: hasHeader && rowIndex === 0, visibility }));
  return { root, rows: new Map(rows.map((row, index) => [index, toCells(row, index)])), hasStableKeys: false };
}

/**
 * Builds a table from cells that are all children of `root`.
 * @param {Visibility} root
 * @param {boolean} isPositioned Whether the cells are absolutely positioned, and not grid items.
 */
function buildGridTable(root, isPositioned) {
  if (!isPositioned && !root.style.gridTemplateColumns.includes(" ")) return null;
  const boxes = listChildBoxes(root) ?? [];
  if (boxes.length < 4 || (isPositioned && !boxes.every((box) => box.style.position === "absolute"))) return null;
  const direction = root.style.direction === "rtl" ? -1 : 1;
  const rows = groupIntoLines(boxes).map((row) => sortByKey(row, (box) => direction * getRect(box).left));
  const table = buildAlignedTable(root, rows);
  if (!table || !isPositioned) return table;
  const origin = getRect(root);
  const toCell = (/** @type {Visibility} */ visibility) => ({ columnKey: Math.round(getRect(visibility).left - origin.left), isHeader: false, visibility });
  return { root, rows: new Map(rows.map((row) => [Math.round(getRect(row[0]).top - origin.top), row.map(toCell)])), hasStableKeys: true };
}

/**
 * Groups `boxes` into lines, from top to bottom. A box joins a line if its centre is above the bottom of the line's first box.
 * @param {Visibility[]} boxes
 */
function groupIntoLines(boxes) {
  /** @type {Visibility[][]} */
  const lines = [];
  for (const box of sortByKey([...boxes], (other) => getRect(other).top)) {
    const [line, rect] = [lines.at(-1), getRect(box)];
    const lineRect = line && getRect(line[0]);
    if (line && lineRect && (rect.top - lineRect.top < 2 || rect.top + Math.min(rect.height, lineRect.height) / 2 < lineRect.bottom)) line.push(box);
    else lines.push([box]);
  }
  return lines;
}

/**
 * Builds a table from `firstRow` and the flex or grid rows after it, which may be in a wrapper.
 * @param {Visibility} firstRow
 * @param {Visibility} parent
 */
function buildRowTable(firstRow, parent) {
  const { childElementCount: columnCount, nextElementSibling, previousElementSibling } = firstRow.element;
  const isRowLike = (/** @type {Element | null | undefined} */ element) => element?.childElementCount === columnCount;
  // A header may follow a toolbar of the same shape, but a third such row has already been tested.
  const isSameRun = isRowLike(previousElementSibling) && (previousElementSibling?.className === firstRow.element.className || isRowLike(previousElementSibling?.previousElementSibling));
  const mayHaveRows = isRowLike(nextElementSibling) || isRowLike(nextElementSibling?.firstElementChild);
  if (columnCount < (firstRow.display === "flex" ? 3 : 2) || isSameRun || !mayHaveRows) return null;
  /** @type {Visibility[][]} */
  const rows = [];
  /** @type {(row: Visibility | null) => boolean} */
  const addRow = (row) => {
    const cells = row && /flex|grid/.test(row.display) && !getLinkUrl(row.element) && listChildBoxes(row);
    if (!cells || cells.length !== (rows[0] ?? cells).length || groupIntoLines(cells).length !== 1) return false;
    return rows.push(cells) > 1 || isPlausibleFirstRow(cells);
  };
  if (!addRow(firstRow)) return null;
  for (let element = nextElementSibling; element; element = element.nextElementSibling) {
    const row = computeVisibility(element, parent);
    if (!row || addRow(row)) continue;
    if (rows.length === 1) listChildBoxes(row)?.every(addRow);
    break;
  }
  return rows.length > 2 ? buildAlignedTable(parent, rows) : null;
}

/** @type {WeakSet<Visibility>} The parents that `buildPositionedRowTable` has tested. */
const testedRowParents = new WeakSet();

/**
 * Builds a table from `firstRow` and its siblings, if each is absolutely positioned and has one line of cells.
 * @param {Visibility} firstRow
 * @param {Visibility} parent
 */
function buildPositionedRowTable(firstRow, parent) {
  if (testedRowParents.has(parent) || parent.element.childElementCount < 3) return null;
  testedRowParents.add(parent);
  const rows = [];
  for (const row of sortByKey(listChildBoxes(parent) ?? [], (box) => getRect(box).top)) {
    const cells = row.position === "absolute" && row.element.childElementCount === firstRow.element.childElementCount && !getLinkUrl(row.element) && listChildBoxes(row);
    if (!cells || groupIntoLines(cells).length !== 1) return null;
    rows.push(cells);
  }
  return rows.length > 2 ? buildAlignedTable(parent, rows) : null;
}

/**
 * Returns the visibility of an element that is not in the page.
 * @param {string} tagName
 * @param {string} display
 * @param {Visibility} parent
 * @returns {Visibility}
 */
function createPlaceholder(tagName, display, parent) {
  const element = document.createElementNS("http://www.w3.org/1999/xhtml", tagName);
  return { element, name: tagName, parent, style: parent.style, display, position: "static", rect: getRect(parent), isOffscreen: false, clipMode: "none", isPlaceholder: true };
}

/** @param {TableModel["rows"]} rows */
const listColumnKeys = (rows) => [...new Set(rows.values().flatMap((cells) => cells.map((cell) => cell.columnKey)))].sort((a, b) => a - b);

/**
 * Returns the table as a tree of placeholders around its cells.
 * @param {Visibility} root
 * @param {TableModel["rows"]} rows
 * @returns {LayoutItem}
 */
function layOutTable(root, rows) {
  const columnsByKey = new Map(listColumnKeys(rows).map((key, column) => [key, column]));
  /** @type {(cell: TableCell) => LayoutItem} */
  const layOutCell = ({ columnKey, isHeader, visibility, markedText }) => {
    const cell = { ...createPlaceholder(isHeader ? "th" : "td", "table-cell", visibility ?? root), column: columnsByKey.get(columnKey) };
    const content = visibility ? { ...visibility, parent: cell } : { ...createPlaceholder("span", "inline", cell), collectedLines: [{ markedText: markedText ?? "", top: 0 }] };
    return { visibility: cell, children: [{ visibility: content }] };
  };
  const children = [...rows].sort(([a], [b]) => a - b).map(([, cells]) => ({
    visibility: createPlaceholder("tr", "table-row", cells[0].visibility ?? root),
    children: cells.toSorted((a, b) => a.columnKey - b.columnKey).map(layOutCell),
  }));
  return { visibility: createPlaceholder("table", "table", root), children };
}
