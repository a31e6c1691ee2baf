// Reads the rows of a long table with `innerText`, which is several times faster than a walk. A row qualifies only if
// an earlier row had the same markup, and its walk gave exactly its `innerText`.

/** A shorter row group is walked. */
const MIN_REPEATED_ROWS = 200;
/** A row group with more kinds of row than this is walked from there on. */
const MAX_ROW_TEMPLATES = 32;

/**
 * Returns the markup of `row` with `T` for each text, and without the attributes that style no row differently.
 * @param {Element} row
 */
const getRowTemplate = (row) => row.outerHTML.replace(/ (?:href|title)="[^"]*"/g, "").replace(/>\s*[^<\s][^<]*/g, ">T");

/**
 * Whether a cell of `template` has several texts, which the walk may join differently for different words.
 * @param {string} template
 */
const hasCompoundCell = (template) => template.split(/<t[dh][ >]/).some((cell) => cell.split(/(?:^|>)T/).length > 2);

class RepeatedRowReader {
  #index;
  /** @type {Map<Element, Map<string, boolean> | null>} For each long row group, whether each template qualifies. */
  #templatesByGroup = new Map();
  /** @type {Set<Element | null> | undefined} */
  #specialRows;

  /** @param {ElementIndex} index */
  constructor(index) {
    this.#index = index;
  }

  /**
   * Returns the text of a plain `tr` element, or `null` if it must be walked.
   * @param {Visibility} row
   */
  readRow(row) {
    const element = /** @type {HTMLElement} */ (row.element);
    const templates = row.parent && this.#getTemplates(row.parent.element);
    if (!templates || templates.size > MAX_ROW_TEMPLATES || row.display !== "table-row" || !isVisible(row)) return null;
    this.#specialRows ??= new Set(this.#index.listSpecialElements().map((special) => special.closest("tr")));
    if (this.#specialRows.has(element)) return null;
    const template = getRowTemplate(element);
    const qualifies = templates.get(template);
    if (qualifies === false) return null;
    const text = element.innerText.replace(STRIPPED_CHAR_PATTERN, "");
    if (qualifies) return text;
    const hasOnlyPlainTags = element.querySelectorAll("*").values().every((descendant) => PLAIN_TAGS.has(descendant.localName));
    const isSimple = hasOnlyPlainTags && !hasCompoundCell(template) && !text.includes("\n");
    templates.set(template, isSimple && readWindow(element).lines.map((line) => line.markedText).join("") === text);
    return null;
  }

  /** @param {Element} group */
  #getTemplates(group) {
    if (!this.#templatesByGroup.has(group)) {
      const isLong = group.childElementCount >= MIN_REPEATED_ROWS && !group.querySelector("[rowspan]");
      this.#templatesByGroup.set(group, isLong ? new Map() : null);
    }
    return this.#templatesByGroup.get(group);
  }
}
