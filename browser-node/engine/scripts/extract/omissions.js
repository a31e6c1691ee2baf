// Finds what a user can see or reach on the page, but that is not in its text. See `omission.rs` in `common/wire`.

/** @typedef {Record<string, Record<string, string | number | null>>} Omission */

const MORE_LABEL_PATTERN = new RegExp(
  String.raw`^[^\w\u00c0-\u1fff\u3040-\ud7ff]*((show|load|view|see|read|display|expand)( \S+){0,2}? (more|all|older|earlier|previous|remaining|full|replies|comments)\b|\d+ more\b|more( (?!options|actions|info)\w+)?\W*$|continue reading|` +
    String.raw`(mehr|weitere|alle) (\S+ )?(laden|anzeigen)|(voir|afficher|charger|lire) (plus|tout|la suite)|(ver|cargar|mostrar|leer|carregar) (más|mais)|(mostra|carica) (altr|di più)|` +
    String.raw`(toon |laad )?meer\b|(показать|загрузить) (ещ|больше)|もっと見る|さらに表示|(加载|查看|显示)更多|더\s?보기)`,
  // With the `u` flag, the pattern takes 20 ms to compile.
  "i",
);
const NEXT_PAGE_LABEL_PATTERN = /^\W{0,3}((go to )?next( page)?|weiter|suivant|siguiente|次へ|下一页)\W*$|^(2|[»›>→])$/i;
const [MIN_GRAPHIC_WIDTH_PX, MIN_GRAPHIC_HEIGHT_PX] = [120, 80];
const IMAGE_URL_PATTERN = /\.(png|jpe?g|gif|webp|avif)([?#]|$)/i;

/** @param {DOMRect} rect */
const isGraphicSize = ({ width, height }) => width >= MIN_GRAPHIC_WIDTH_PX && height >= MIN_GRAPHIC_HEIGHT_PX;

/** @type {(element: Element, url: string) => boolean} */
const isImageEmbed = (element, url) => IMAGE_URL_PATTERN.test(url) || Boolean(element.getAttribute("type")?.startsWith("image/"));

/**
 * Returns the URL of the frame or embedded file `element`, or "" if it is an image or too small to hold content.
 * @param {Element} element
 */
function getEmbeddedUrl(element) {
  const url = URL.parse(element.getAttribute(element.localName === "object" ? "data" : "src") ?? "", element.baseURI)?.href ?? "";
  const { width, height } = element.getBoundingClientRect();
  return isImageEmbed(element, url) || width * height < MIN_GRAPHIC_WIDTH_PX * MIN_GRAPHIC_HEIGHT_PX ? "" : url;
}

/** @param {Element} canvas */
function isUnreadCanvas(canvas) {
  if (canvasesWithTextLayer.has(canvas) || canvas.querySelector("table, ul, ol, dl, [role=grid]")) return false;
  const { position, zIndex } = getComputedStyle(canvas);
  const isBehindText = /absolute|fixed/.test(position) && (canvas.parentElement?.innerText?.trim().length ?? 0) > 20;
  const isDecoration = canvas.closest("[aria-hidden=true], [role=presentation]:is(canvas)") !== null && (isBehindText || canvas.clientWidth < 2 * MIN_GRAPHIC_WIDTH_PX);
  return !isDecoration && !(isBehindText && (Number(zIndex) < 0 || getComputedStyle(canvas).pointerEvents === "none" || canvas.parentElement?.querySelector("h1, h2")));
}

/** @param {Element} svg */
function isDiagram(svg) {
  const labelCount = svg.querySelectorAll("text, foreignObject").length;
  return labelCount >= 2 && svg.querySelectorAll("path, line, polyline, polygon, rect, circle, ellipse").length >= 3;
}

/** @param {Element} control */
const navigatesToUrl = (control) => {
  const link = control.closest("a[href]");
  return link !== null && !/^(#|javascript:|$)/i.test(link.getAttribute("href") ?? "");
};

/**
 * Whether a click on `control` would show content that is not in the page.
 * @param {Element} control
 * @param {string} label
 */
function loadsMoreContent(control, label) {
  const isResolved = expansionControls.has(control) || [control.firstElementChild, control.parentElement].some((other) => other && expansionControls.has(other));
  if (opensTextDialog(control)) return true;
  if (isResolved || label === "" || isDisabled(control) || control.closest(".disabled") || opensPopup(control) || navigatesToUrl(control)) return false;
  const target = control.ariaControlsElements?.[0] ?? (control.getAttribute("href")?.startsWith("#") ? document.getElementById(control.getAttribute("href")?.slice(1) ?? "") : null);
  if (control.role === "tab") {
    const selectedTab = control.closest("[role=tablist]")?.querySelector("[aria-selected=true]");
    // Beside a selected "All" tab, the others only filter its content.
    const isFilter = /^all\b/i.test(toSingleLine(selectedTab?.textContent));
    return Boolean(selectedTab) && selectedTab !== control && !isFilter && !control.closest("header, footer, aside") && !((target?.textContent.trim() || target?.querySelector("img")) && target !== selectedTab?.ariaControlsElements?.[0]);
  }
  if (NEXT_PAGE_LABEL_PATTERN.test(label)) return !(target && isDeclaredSlide(target)) && isPagerControl(control);
  if (target?.textContent.trim() || isInSiteMenu(control)) return false;
  if (control.localName === "summary") return control.parentElement?.textContent.trim() === control.textContent.trim() && !control.parentElement.querySelector("img, iframe, video, svg:not(summary *)");
  // An icon named "More" opens a menu, and a "View all" link leads to another page.
  const opensMenu = /^\W*more\W*$/i.test(label) && (control.ariaExpanded !== null || control.textContent.trim() === "");
  const isPageLink = control.localName === "a" && /^\W*(view|see) all\b/i.test(label) && !/\d/.test(label);
  if (MORE_LABEL_PATTERN.test(label)) return !opensMenu && !isPageLink && !isBesideClampedText(control);
  return control.ariaExpanded === "false" && !control.closest("aside") && (control.closest("h1, h2, h3, h4, h5, h6") !== null || control.getBoundingClientRect().width >= 400);
}

/**
 * Whether `control` opens a dialog that has text to read, as a gallery's items do, and not a form.
 * @param {Element} control
 */
function opensTextDialog(control) {
  const reference = CONTROL_TARGET_ATTRIBUTES.values().map((name) => control.getAttribute(name)).find((value) => value && value !== "#");
  const dialog = reference && document.getElementById(reference.replace("#", ""));
  if (!dialog || !(dialog.matches("dialog, [role=dialog]") || /modal/.test(control.getAttribute("data-toggle") ?? control.getAttribute("data-bs-toggle") ?? ""))) return false;
  return !isInSiteMenu(control) && !hasVisibleBox(dialog) && !dialog.querySelector("input, select, textarea") && toSingleLine(dialog.textContent).length >= MAX_LABEL_CHARS;
}

/**
 * Whether the "Next" `control` is beside page numbers or a row range, unlike that of a form or a carousel.
 * @param {Element} control
 */
function isPagerControl(control) {
  for (let [box, depth] = [control.parentElement, 0]; box && depth < 4 && box.textContent.trim().length < 600; [box, depth] = [box.parentElement, depth + 1]) {
    // The dots of a carousel and the days of a calendar are numbered too.
    if (/slick|dots|calendar|picker/i.test(box.className) || SLIDE_PATTERN.test(box.className) || box.matches("[role=gridcell], td:not([colspan])")) return false;
    if (/\b1\s+2\b|\d\s*(-|–|to)\s*\d+ of \d|page \d+ of \d/i.test(extractVisibleText(box, computeVisibilityFromRoot(box)))) return true;
  }
  return false;
}

/**
 * Whether `control` follows text that is cut off by its box, all of which has been read.
 * @param {Element} control
 */
function isBesideClampedText(control) {
  const boxes = [control.previousElementSibling, control.parentElement?.previousElementSibling, control.parentElement];
  return boxes.some((box) => box && box.scrollHeight > box.clientHeight + 4 && getComputedStyle(box).overflowY !== "visible");
}

class OmissionTracker {
  /** @type {Set<Element>} */
  #canvases = new Set();
  /** @type {Set<Element>} */
  #diagrams = new Set();
  /** @type {Set<Element>} */
  #controls = new Set();
  /** @type {Set<Element>} */
  #objects = new Set();
  /** @type {Set<string>} Includes objects that are only as large as their fallback content. */
  objectUrls = new Set();
  /** @type {Omission[]} */
  tableOmissions = [];

  /** @type {Visitor["enterElement"]} */
  inspectElement(element, visibility) {
    const name = element.localName;
    if (name === "canvas" || name === "svg" || name === "object") {
      if (element instanceof HTMLObjectElement && !element.contentWindow && isVisible(visibility) && !isImageEmbed(element, element.data)) this.objectUrls.add(element.data);
      if (!isVisible(visibility) || !isGraphicSize(getRect(visibility))) return;
      if (name === "canvas") this.#canvases.add(element);
      else if (name === "svg" && !visibility.isAtomic && !element.parentElement?.closest("svg")) this.#diagrams.add(element);
      else if (element instanceof HTMLObjectElement && !element.contentWindow) this.#objects.add(element);
    } else if (name === "button" || name === "summary" || (name === "a" ? !navigatesToUrl(element) : element.hasAttributes() && element.matches("[role=button], [role=tab], [onclick], [aria-expanded], [data-toggle=modal], [data-bs-toggle=modal], input[type=button]"))) {
      if (isVisible(visibility)) this.#controls.add(element);
    }
  }

  /** @param {OmissionTracker} other */
  mergeTracker(other) {
    this.#canvases = this.#canvases.union(other.#canvases);
    this.#diagrams = this.#diagrams.union(other.#diagrams);
    this.#controls = this.#controls.union(other.#controls);
    this.#objects = this.#objects.union(other.#objects);
    this.objectUrls = this.objectUrls.union(other.objectUrls);
  }

  /**
   * Adds an omission if `table` declares more rows or columns than it has.
   * @param {Element} table
   * @param {TableModel["rows"]} rows
   */
  inspectTable(table, rows) {
    const headerRowCount = rows.values().filter((cells) => cells.every((cell) => cell.isHeader)).toArray().length;
    const [declaredRowCount, declaredColumnCount] = [Number(table.ariaRowCount), Number(table.ariaColCount)];
    const columnCount = listColumnKeys(rows).length;
    // Some tables count a header row that they do not have.
    const rowKeys = [...rows.keys()].filter((key) => key >= 0).sort((a, b) => a - b);
    const hasIndexGap = rowKeys.some((key, index) => index > 0 && key === rowKeys[index - 1] + 2);
    if (declaredRowCount > rows.size + (hasIndexGap ? 0 : 1)) {
      this.tableOmissions.push({ virtualized_rows: { read_count: rows.size - headerRowCount, total_count: clampCount(declaredRowCount - headerRowCount) } });
    }
    if (declaredColumnCount > columnCount) this.tableOmissions.push({ virtualized_columns: { read_count: columnCount, total_count: clampCount(declaredColumnCount) } });
  }

  /** @returns {Omission[]} */
  listOmissions() {
    const describeGraphics = (/** @type {string} */ kind, /** @type {Element[]} */ graphics) => {
      // A chart may have several layers of the same size.
      const rects = new Map(graphics.map((graphic) => graphic.getBoundingClientRect()).map((rect) => [[rect.left, rect.top].map(Math.round).join(), rect]));
      return Array.from(rects.values(), ({ width, height }) => ({ [kind]: { count: 1, width: clampCount(width), height: clampCount(height) } }));
    };
    const getLabel = (/** @type {Element} */ control) => toSingleLine(control.ariaLabel) || toSingleLine(/** @type {HTMLElement} */ (control).innerText) || toSingleLine(control.getAttribute("value"));
    const controls = [...this.#controls].filter((control) => control.isConnected && loadsMoreContent(control, getLabel(control)));
    return [
      ...describeGraphics("canvases", [...this.#canvases].filter(isUnreadCanvas)),
      ...describeGraphics("diagrams", [...this.#diagrams].filter(isDiagram)),
      ...(controls.length > 0 ? [{ controls: { count: controls.length, label: getLabel(controls[0]) || getOwnName(controls[0].querySelector("img") ?? controls[0]) || "no label" } }] : []),
      ...[...this.#objects].map(getEmbeddedUrl).filter(Boolean).map((url) => ({ frames: { count: 1, url } })),
      ...this.tableOmissions,
    ];
  }
}

/**
 * Returns `value` as an integer that the node can parse.
 * @param {number} value
 */
const clampCount = (value) => Math.min(Math.max(Math.round(value) || 0, 0), 2 ** 31);
