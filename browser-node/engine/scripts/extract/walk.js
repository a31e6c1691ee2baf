// Traverses the rendered tree in reading order, through shadow roots and slots. The traversal is iterative, since the
// DOM can be deeper than the call stack allows.

/**
 * @typedef {object} Visitor
 * @property {(element: Element, visibility: Visibility) => void} enterElement
 * @property {(element: Element, visibility: Visibility) => void} [leaveElement]
 * @property {(text: string, visibility: Visibility) => void} [visitText]
 * @property {(element: Element) => void} [visitHiddenElement] Called for the root of each skipped subtree.
 * @property {(frame: Element) => void} [visitFrame]
 * @property {(element: Element, visibility: Visibility) => void} [visitConcealedElement] Called for each element with
 *   content that is not shown, possibly more than once. `visibility` is that of its parent.
 * @property {(element: Element, visibility: Visibility) => LayoutItem | null | undefined} [substituteElement] Returns an item
 *   to visit instead of `element`, `null` to skip it, or `undefined` to visit it.
 * @property {() => boolean} isFull
 */

/**
 * @typedef {object} LayoutItem An element whose position in the reading order differs from its position in the DOM.
 * @property {Visibility} visibility
 * @property {LayoutItem[]} [children] Replaces the element's own children.
 */

const FRAME_TAGS = new Set(["iframe", "frame", "object", "embed"]);
const MEDIA_TAGS = new Set(["audio", "video"]);
const FIELD_TAGS = new Set(["input", "select", "textarea"]);

/** @type {Map<Element, ShadowRoot>} By host. The node supplies them, since scripts cannot access closed shadow roots. */
const closedShadowRoots = new Map();

/** @param {Element} element */
const getShadowRoot = (element) => element.shadowRoot ?? (closedShadowRoots.size > 0 ? closedShadowRoots.get(element) : undefined);

/**
 * @param {Element} element
 * @returns {Element | null}
 */
function getFlatTreeParent(element) {
  const parent = element.assignedSlot ?? element.parentNode;
  return parent instanceof ShadowRoot ? parent.host : parent instanceof Element ? parent : null;
}

/**
 * Whether the children of `canvas` describe what it draws, and are not only a message for old browsers.
 * @param {Element} canvas
 */
function hasFallbackContent(canvas) {
  const text = canvas.textContent.trim();
  const isBrowserNotice = text.length < 200 && /brows|support|canvas|html5|javascript/i.test(text);
  return !isBrowserNotice && (canvas.childElementCount > 0 ? text !== "" : text.split(/\s+/).length > 2);
}

/**
 * @param {Visibility} visibility
 * @returns {Node[]}
 */
function listRenderedChildren(visibility) {
  const { element, name, style, display, isAtomic } = visibility;
  if (isAtomic || FIELD_TAGS.has(name) || MEDIA_TAGS.has(name) || (name === "canvas" && !hasFallbackContent(element))) return [];
  const assignedNodes = name === "slot" && element instanceof HTMLSlotElement && element.assignedNodes();
  if (assignedNodes && assignedNodes.length > 0) return assignedNodes;
  const shadowRoot = getShadowRoot(element);
  if (shadowRoot) visibility.isInShadowTree = true;
  let children = [];
  for (let child = (shadowRoot ?? element).firstChild; child; child = child.nextSibling) children.push(child);
  if (children.length < 2) return children;
  if (display.endsWith("flex") || display.endsWith("grid")) {
    // White space between items is not rendered, even if it is preserved.
    children = children.filter((child) => !(child instanceof Text) || /[^ \t\r\n]/.test(child.data));
    sortByKey(children, (child) => (child instanceof Element ? Number(getComputedStyle(child).order) : 0));
    if (display.endsWith("flex") && style.flexDirection.endsWith("reverse")) children.reverse();
  } else if (display === "table") {
    sortByKey(children, (child) => TABLE_SECTION_ORDER.get(child.nodeName) ?? 0);
  }
  return children;
}

const TABLE_SECTION_ORDER = new Map([["CAPTION", -2], ["THEAD", -1], ["TFOOT", 1]]);

/**
 * Sorts `items` in place, computing each key once.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => number} getKey
 */
function sortByKey(items, getKey) {
  const keysByItem = new Map(items.map((item) => [item, getKey(item)]));
  return items.sort((a, b) => (keysByItem.get(a) ?? 0) - (keysByItem.get(b) ?? 0));
}

/**
 * Sorts `children` from top to bottom if they are absolutely positioned in one column, as recycled rows are.
 * @param {(Node | LayoutItem)[]} children
 */
function sortPositionedRows(children) {
  const rows = children.filter((child) => child instanceof Element);
  const hasDirectText = children.some((child) => child instanceof Text && child.data.trim() !== "");
  if (hasDirectText || rows.length < 2 || !rows.every((row) => getComputedStyle(row).position === "absolute")) return children;
  const rects = new Map(rows.map((row) => [/** @type {Node | LayoutItem} */ (row), row.getBoundingClientRect()]));
  const leftEdges = new Set(rects.values().filter((rect) => rect.height > 0).map((rect) => Math.round(rect.left)));
  return leftEdges.size === 1 ? sortByKey(children, (child) => rects.get(child)?.top ?? Number.MAX_VALUE) : children;
}

/**
 * Computes the visibility of `element` from all its ancestors, for use outside a traversal.
 * @param {Element} element
 * @returns {Visibility | null}
 */
function computeVisibilityFromRoot(element) {
  const ancestors = [];
  for (let ancestor = /** @type {Element | null} */ (element); ancestor; ancestor = getFlatTreeParent(ancestor)) ancestors.push(ancestor);
  let visibility = null;
  for (const ancestor of ancestors.reverse()) {
    visibility = computeVisibility(ancestor, visibility);
    if (!visibility) return null;
  }
  return visibility?.display === "contents" || element.checkVisibility() ? visibility : null;
}

/**
 * @param {Visibility} rootVisibility
 * @param {Visitor} visitor
 */
function walkRenderedTree(rootVisibility, visitor) {
  /** @type {{ visibility: Visibility, children: (Node | LayoutItem)[], nextChildIndex: number, isClosed: boolean, hasVisitedElement?: boolean, isTextVisible?: boolean }[]} */
  const stack = [];
  /** @type {(visibility: Visibility, children?: LayoutItem[]) => void} */
  const enterElement = (visibility, children) => {
    const { element, name, parent } = visibility;
    visitor.enterElement(element, visibility);
    const isFrame = FRAME_TAGS.has(name) && !(element instanceof HTMLObjectElement && !element.contentWindow);
    if (isFrame && isVisible(visibility) && element.clientWidth > 1 && element.clientHeight > 1) visitor.visitFrame?.(element);
    const isClosed = name === "details" && !element.hasAttribute("open");
    const skipsContent = !children && visibility.display !== "inline" && visibility.style.contentVisibility === "hidden";
    if (parent && (isClosed || skipsContent)) visitor.visitConcealedElement?.(element, parent);
    stack.push({ visibility, children: children ?? (isFrame || skipsContent ? [] : listRenderedChildren(visibility)), nextChildIndex: 0, isClosed, hasVisitedElement: false, isTextVisible: undefined });
  };
  /** @param {Visibility} visibility */
  const visitElement = (visibility) => {
    const substitute = visitor.substituteElement?.(visibility.element, visibility);
    if (substitute !== null) enterElement(substitute?.visibility ?? visibility, substitute?.children);
  };
  visitElement({ ...rootVisibility, isInShadowTree: rootVisibility.element.getRootNode() !== document });
  while (stack.length > 0 && !visitor.isFull()) {
    const parent = stack[stack.length - 1];
    const node = parent.children[parent.nextChildIndex++];
    if (!node) {
      stack.pop();
      visitor.leaveElement?.(parent.visibility.element, parent.visibility);
    } else if (node instanceof Element) {
      const visibility = parent.isClosed && node.localName !== "summary" ? null : computeVisibility(node, parent.visibility);
      if (!visibility) {
        visitor.visitHiddenElement?.(node);
        if (!parent.isClosed) visitor.visitConcealedElement?.(node, parent.visibility);
      } else if (!parent.hasVisitedElement && visibility.position === "absolute" && node.nextElementSibling) {
        parent.hasVisitedElement = true;
        parent.children = sortPositionedRows(parent.children.slice(parent.nextChildIndex - 1));
        parent.nextChildIndex = 0;
      } else {
        parent.hasVisitedElement = true;
        visitElement(visibility);
      }
    } else if (node instanceof Text) {
      if (parent.isClosed) continue;
      // Most text nodes are whitespace between blocks, which needs no style lookup.
      const { data } = node;
      const isWhitespace = !/[^ \t\r\n]/.test(data);
      if (isWhitespace || (parent.isTextVisible ??= isTextVisible(parent.visibility.element, parent.visibility))) {
        visitor.visitText?.(data, parent.visibility);
      } else if (visitor.visitConcealedElement && !isVisible(parent.visibility)) {
        let outermost = parent.visibility;
        while (outermost.parent && !isVisible(outermost.parent)) outermost = outermost.parent;
        if (outermost.parent) visitor.visitConcealedElement(outermost.element, outermost.parent);
      }
    } else if (!(node instanceof Node)) {
      enterElement(node.visibility, node.children);
    }
  }
}

/**
 * Returns every shadow root in the document, outer roots first.
 * @returns {ShadowRoot[]}
 */
function listShadowRoots() {
  /** @type {(Document | ShadowRoot)[]} */
  const roots = [document];
  for (const root of roots) {
    const walker = document.createTreeWalker(root, NodeFilter.SHOW_ELEMENT);
    for (let node = walker.nextNode(); node; node = walker.nextNode()) {
      const shadowRoot = getShadowRoot(/** @type {Element} */ (node));
      if (shadowRoot) roots.push(shadowRoot);
    }
  }
  return /** @type {ShadowRoot[]} */ (roots.slice(1));
}
