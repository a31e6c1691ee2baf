// Extracts the visible text: one line for each block, a blank line around paragraphs and headings, a tab between cells.

const PARAGRAPH_TAG_PATTERN = /^(p|h[1-6]|pre|blockquote|table|figure)$/;
/** Inline elements that are always separated by a space, such as two buttons. */
const SPACE_SEPARATED_TAGS = new Set(["button", "input", "select", "text", "textarea"]);
const MAX_DATA_ROW_HEIGHT_PX = 300;
const NON_TEXT_INPUT_PATTERN = /^(checkbox|color|file|hidden|image|password|radio|range)$/;

/** @param {string} display */
const isInlineDisplay = (display) => display === "inline" || (display !== "block" && /^(inline|contents|ruby|math)/.test(display));

/**
 * Returns the text that `field` displays.
 * @param {Element} field
 */
function getFieldText(field) {
  if (field instanceof HTMLSelectElement) {
    const visibleOptions = field.multiple || field.size > 1 ? field.options : field.selectedOptions;
    return Array.from(visibleOptions, (option) => option.label).join(", ");
  }
  const { type, value } = /** @type {HTMLInputElement} */ (field);
  return NON_TEXT_INPUT_PATTERN.test(type) ? "" : value;
}

/**
 * Replaces the no-break spaces with which code editors indent.
 * @param {string} text
 * @param {Visibility} visibility
 */
const restoreSpaces = (text, { style }) => (text.includes("\u00a0") && isMonospace(style) ? text.replaceAll("\u00a0", " ") : text);

/**
 * Reads the text nodes, fields and formulas. It is enough for a control's label; `NotationVisitor` adds the rest.
 * @implements {Visitor}
 */
class TextVisitor {
  writer;
  #visitedFrames;
  /** `writer.writeCount` at the start of the innermost cell, while nothing has been written in it. */
  #cellStartWriteCount = -1;
  /** @type {{ nextColumn: number, lastCellColumn: number, remainingRowSpans: number[], isSingleLine: boolean }[]} */
  openRows = [];
  /** @type {Map<Element | null, number[]>} For each row group, the remaining row span of each column. */
  #rowSpansByGroup = new Map();
  /** @type {number[]} `writer.writeCount` at the start of each open element. */
  startWriteCounts = [];
  /** Whether the lines of a data table's cell are joined with spaces. */
  joinsCellLines = false;
  #lastBlankLineTop = NaN;
  /** The readings of the preceding ruby, which follow the whole word. */
  #pendingRubyText = "";

  /**
   * @param {number} maxChars
   * @param {object} [options]
   * @param {Element[]} [options.frames] Receives the frame elements that are visited.
   * @param {DetailLevel | null} [options.detail] Which elements get markers.
   */
  constructor(maxChars, { frames, detail } = {}) {
    this.writer = new TextWriter(maxChars, detail);
    this.#visitedFrames = frames;
  }

  isFull = () => this.writer.isFull();

  finishSegments() {
    this.#flushRubyText();
    return this.writer.finishSegments();
  }

  /** @param {Element} frame */
  visitFrame(frame) {
    this.writer.writeFrame(frame, this.#visitedFrames);
  }

  /**
   * @param {Element} element
   * @param {Visibility} visibility
   * @param {MarkerData | null} [knownMarker]
   */
  enterElement(element, visibility, knownMarker = null) {
    const { writer } = this;
    const { name, isPlain } = visibility;
    this.startWriteCounts.push(writer.writeCount);
    if (this.#pendingRubyText && !/^(ruby|rb|rt)$/.test(name) && !element.closest("ruby")) this.#flushRubyText();
    if (visibility.display === "table-row") this.#openRow(visibility);
    const isCell = this.#isCell(visibility);
    if (isCell) this.#openCell(/** @type {HTMLTableCellElement} */ (element), visibility.column);
    const formula = isPlain ? undefined : getFormula(element);
    const cellMarker = /** @type {MarkerData | null} */ (isCell ? ["cell", this.openRows.at(-1)?.lastCellColumn] : null);
    writer.markers?.enterElement(visibility, formula ? ["formula"] : (cellMarker ?? knownMarker));
    if (isCell) return;
    if (name === "br") return this.#writeLineBreak(visibility);
    if (name === "rt") {
      this.#pendingRubyText += isVisible(visibility) ? element.textContent.trim() : "";
      visibility.isAtomic = true;
      return;
    }
    if (isPlain && !visibility.rect) return this.#handleElementBoundary(element, visibility);
    visibility.isInlineBlock ||= isDropCap(visibility);
    this.#handleElementBoundary(element, visibility);
    const fraction = getStackedFraction(visibility);
    if (fraction && /\d$/.test(writer.precedingText)) writer.pendingSeparator ||= " ";
    const atomicText = FIELD_TAGS.has(name) ? getFieldText(element) : (formula ?? fraction);
    if (atomicText) visibility.isAtomic = true;
    if (atomicText && isVisible(visibility)) writer.writeText(atomicText, visibility);
  }

  /** @type {Visitor["enterElement"]} */
  leaveElement(element, visibility) {
    const { writer } = this;
    const isEmpty = this.startWriteCounts.pop() === writer.writeCount;
    if (this.#pendingRubyText && !/^(ruby|rb|rt)$/.test(element.localName) && !element.closest("ruby")) this.#flushRubyText();
    writer.leaveElement(element);
    if (this.#isCell(visibility)) {
      if (!isEmpty) writer.pendingNewlineCount = 0;
      this.#cellStartWriteCount = -1;
      return;
    }
    if (visibility.display === "table-row") {
      this.openRows.pop()?.remainingRowSpans.forEach((rowCount, column, remainingRowSpans) => (remainingRowSpans[column] = rowCount - 1));
      writer.pendingSeparator = "";
    }
    const followsSiblingText = this.startWriteCounts.at(-1) !== writer.writeCount;
    if (isEmpty && followsSiblingText && isBlankCodeLine(visibility) && this.#lastBlankLineTop !== visibility.rect?.top) {
      this.#lastBlankLineTop = visibility.rect?.top ?? NaN;
      writer.pendingBlankLineCount++;
    }
    if (visibility.name !== "rt") this.#handleElementBoundary(element, visibility);
  }

  /** @type {NonNullable<Visitor["visitText"]>} */
  visitText(text, visibility) {
    const { writer } = this;
    if (this.#pendingRubyText && !visibility.element.closest("ruby")) this.#flushRubyText();
    // The white space mode is slow to read, and matters only if there is white space to collapse.
    if (!/^[ \t\r\n\f]|[\t\r\n\f\u00a0]|  | $/.test(text)) return writer.writePageText(text, visibility);
    const collapseMode = (visibility.whiteSpaceCollapse ??= visibility.style.getPropertyValue("white-space-collapse"));
    if (collapseMode === "collapse" || collapseMode === "preserve-breaks") {
      const collapsedText = text.replace(collapseMode === "collapse" ? /[ \t\r\n\f]+/g : /[ \t\r\f]+/g, " ");
      const trimmedText = collapsedText.slice(collapsedText.startsWith(" ") ? 1 : 0, collapsedText.endsWith(" ") ? -1 : undefined);
      if (collapsedText.startsWith(" ")) writer.pendingSeparator ||= " ";
      writer.writePageText(restoreSpaces(trimmedText, visibility), visibility);
      if (collapsedText.endsWith(" ")) writer.pendingSeparator ||= " ";
    } else {
      writer.writePageText(restoreSpaces(text, visibility), visibility);
    }
  }

  #flushRubyText() {
    if (this.#pendingRubyText) this.writer.writeSuffix(`(${this.#pendingRubyText.replace(STRIPPED_CHAR_PATTERN, "")})`);
    this.#pendingRubyText = "";
  }

  /** @param {Visibility} visibility */
  #isCell = (visibility) => visibility.display === "table-cell" && this.openRows.length > 0 && (visibility.isPlaceholder || !visibility.parent?.isPlaceholder);

  /** @param {Visibility} visibility */
  #writeLineBreak({ element, parent, style }) {
    const { writer } = this;
    if (this.joinsCellLines && this.openRows.at(-1)?.isSingleLine && !hasCodeStyle(style)) return void (writer.pendingSeparator ||= " ");
    const isCode = writer.pendingNewlineCount > 0 && hasCodeStyle(style);
    // `isBlankCodeLine` counts a block that has nothing but a line break.
    if (isCode && parent && !element.nextSibling && element.parentElement?.textContent === "" && isBlankCodeLine(parent)) return;
    writer.pendingNewlineCount = Math.min(writer.pendingNewlineCount + 1, isCode ? 20 : 2);
  }

  /** @param {Visibility} row */
  #openRow({ element, rect, isPlaceholder = false }) {
    // A line break in a cell of a data table would look like the next row.
    const isDataRow = () => (rect?.height ?? 0) < MAX_DATA_ROW_HEIGHT_PX && hasColumnHeaders(element) && !element.querySelector("pre, table");
    const remainingRowSpans = this.#rowSpansByGroup.get(element.parentElement) ?? [];
    this.#rowSpansByGroup.set(element.parentElement, remainingRowSpans);
    this.openRows.push({ nextColumn: 0, lastCellColumn: 0, remainingRowSpans, isSingleLine: isPlaceholder || (this.joinsCellLines && isDataRow()) });
  }

  /**
   * Adds one tab for each column since the last cell, so that `colSpan` and `rowSpan` do not misalign later cells.
   * @param {{ colSpan?: number, rowSpan?: number }} cell
   * @param {number | undefined} column
   */
  #openCell({ colSpan = 1, rowSpan = 1 }, column) {
    const { writer } = this;
    const row = this.openRows[this.openRows.length - 1];
    row.nextColumn = column ?? row.nextColumn;
    while (row.remainingRowSpans[row.nextColumn] > 0) row.nextColumn++;
    if (row.nextColumn > 0) {
      writer.pendingSeparator = writer.pendingSeparator.replace(" ", "") + "\t".repeat(Math.min(row.nextColumn - row.lastCellColumn, 50));
    }
    row.lastCellColumn = row.nextColumn;
    row.nextColumn += Math.min(colSpan, 50);
    if (rowSpan > 1) for (let index = row.lastCellColumn; index < row.nextColumn; index++) row.remainingRowSpans[index] = rowSpan;
    this.#cellStartWriteCount = writer.writeCount;
  }

  /** @type {Visitor["enterElement"]} */
  #handleElementBoundary(element, visibility) {
    const { writer } = this;
    const { name } = visibility;
    const isFlexItem = visibility.isInlineBlock && visibility.parent?.display.endsWith("flex");
    if (isFlexItem || SPACE_SEPARATED_TAGS.has(name)) writer.pendingSeparator ||= " ";
    if (visibility.isInlineBlock) return;
    if (!isInlineDisplay(visibility.display)) {
      if (this.#cellStartWriteCount === writer.writeCount) return;
      if (this.#continuesLine(visibility)) writer.pendingSeparator ||= " ";
      else writer.pendingNewlineCount = Math.max(writer.pendingNewlineCount, PARAGRAPH_TAG_PATTERN.test(name) && !isCodeLine(visibility) ? 2 : 1);
    } else if (name === "tspan" && element.hasAttribute("x")) {
      writer.pendingSeparator ||= " ";
    } else if (writer.inlineBoundaries.length < 8) {
      writer.inlineBoundaries.push(visibility);
    }
  }

  /**
   * Whether a block belongs to the current line, because a line break would split a row.
   * @param {Visibility} visibility
   */
  #continuesLine({ display, parent, element }) {
    const row = this.openRows.at(-1);
    if (!row || display.startsWith("table") && !parent?.isPlaceholder || display === "table-row") return false;
    return (row.isSingleLine && element.localName !== "pre") || (parent !== null && isFlexRow(parent) && getRect(parent).height < 60);
  }
}

/**
 * Whether a `pre` element is one of several lines, as in some editors.
 * @param {Visibility} visibility
 */
const isCodeLine = ({ element, rect, style }) => element.localName === "pre" && rect !== undefined && rect.height < 2 * parseFloat(style.fontSize) && style.marginTop === "0px" && style.marginBottom === "0px";
