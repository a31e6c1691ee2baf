// The files of this directory are concatenated into one function that runs in an isolated world, which page scripts
// cannot access. This file is the only definition of visibility.

/**
 * @typedef {object} Visibility The rendering state of an element, including what it inherits from its ancestors.
 * @property {Element} element
 * @property {string} name The element's `localName`. It is cached, as are other values, because each DOM access is slow.
 * @property {Visibility | null} parent
 * @property {CSSStyleDeclaration} style
 * @property {string} display
 * @property {string} position
 * @property {DOMRect} [rect] The bounding rectangle. Not set for static inline content.
 * @property {boolean} isOffscreen
 * @property {"none" | "flow" | "all"} clipMode What a zero-size ancestor clips: nothing, in-flow content, or also absolutely positioned content.
 * @property {DOMRect} [clipRect] The rectangle of a small ancestor that shows one row of its content, as in an animated counter.
 * @property {boolean} [isInlineBlock] Whether this block is within a line of text, as an `inline-flex` item or a drop cap is.
 * @property {boolean} [isExpanded] Whether the element or an ancestor is in `expandedElements`.
 * @property {boolean} [isInShadowTree]
 * @property {boolean} [isPlain] Whether `ElementIndex` rules out every notation, control and state for the element.
 * @property {boolean} [hasVisibleStyle] The cached test of `visibility`.
 * @property {boolean} [isTextIndentedAway] The cached test of `text-indent`.
 * @property {boolean} [isSectionLabel] Whether the element is the control of an expanded section.
 * @property {boolean} [isAtomic] Set by a visitor that has read the element as a whole, so that its children are skipped.
 * @property {boolean} [isPlaceholder] Whether the element only represents a row or a cell of a `TableModel`.
 * @property {RecordedLine[]} [collectedLines] The content of a placeholder for a virtualized list or one of its cells.
 * @property {number} [column] The column index of a placeholder cell.
 * @property {string} [whiteSpaceCollapse] The cached value of `white-space-collapse`.
 */

/** Elements that are not rendered, or whose children are not rendered, regardless of their style. */
const UNRENDERED_TAGS = new Set(
  "clipPath defs desc marker mask metadata noscript pattern rp script style symbol template title".split(" "),
);
/** Larger than the initial negative offset of any carousel slide. */
const MIN_OFFSCREEN_OFFSET_PX = 3000;
const MAX_CLIP_RECT_WIDTH_PX = 60;

/** @type {WeakSet<Element>} The collapsed sections, tab panels and slides that have been expanded. */
const expandedElements = new WeakSet();
let hasExpandedElements = false;

/**
 * Whether `element`, whose opacity is 0, will fade in through an animation or when it is scrolled into view.
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 */
function willFadeIn(element, style) {
  if (element.getAnimations().some((animation) => animation.playState === "running")) return true;
  const isInFlow = style.position !== "absolute" && style.position !== "fixed";
  const isInactive = style.pointerEvents === "none" || element.matches("[inert], [aria-hidden=true]");
  return isInFlow && style.transform !== "none" && !isInactive && element.getBoundingClientRect().top > innerHeight * 0.8;
}

/** @param {CSSStyleDeclaration} style */
const hasScrollTimeline = (style) => !/^(auto|none|)$/.test(style.getPropertyValue("animation-timeline"));

/**
 * Whether `element` has zero height only because its images are still loading or `content-visibility` defers its layout.
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 */
function isLayoutDeferred(element, style) {
  if (style.maxHeight !== "none" || String(element.computedStyleMap().get("height")) !== "auto") return false;
  const images = element.querySelectorAll("img");
  return style.contentVisibility === "auto" || images.values().some((image) => !image.complete);
}

/** @param {CSSStyleDeclaration} style */
function isFullyClipped(style, position = style.position) {
  const { clipPath } = style;
  if (clipPath !== "none" && /^(inset\((50|100)%\)|circle\(0(px|%)[ )])/.test(clipPath)) return true;
  if (position !== "absolute" && position !== "fixed") return false;
  const edges = style.getPropertyValue("clip").match(/-?[\d.]+/g)?.map(Number) ?? [];
  return edges.length === 4 && (edges[2] - edges[0] <= 1 || edges[1] - edges[3] <= 1);
}

/**
 * Whether `rect` is at a position that no scrolling can bring into the viewport.
 * @param {Element} element
 * @param {DOMRect} rect
 * @param {Visibility} visibility
 */
function isOffscreen(element, rect, { style, position, isOffscreen: isParentOffscreen }) {
  const startsBeforeViewport = rect.left < 0 || rect.top < 0;
  const isClosedDrawer = position === "absolute" && rect.left >= innerWidth - 1 && rect.left < innerWidth + 30 && element.matches("aside, nav");
  if (isClosedDrawer) return true;
  if (!startsBeforeViewport && !isParentOffscreen && position !== "fixed" && element.ariaHidden !== "true") return false;
  const startsAfterViewport = rect.left >= innerWidth || rect.top >= innerHeight;
  if (!startsBeforeViewport && !startsAfterViewport) return false;
  const isFixed = position === "fixed";
  if (startsAfterViewport && (isFixed || isParentOffscreen || (rect.left >= innerWidth && element.ariaHidden === "true"))) return true;
  if (!startsBeforeViewport) return false;
  let [left, top] = [rect.left, rect.top];
  for (let ancestor = isFixed ? null : getFlatTreeParent(element); ancestor; ancestor = getFlatTreeParent(ancestor)) {
    left += ancestor.scrollLeft;
    top += ancestor.scrollTop;
  }
  const isPositioned = isFixed || isParentOffscreen || position === "absolute" || position === "relative" && top < -MIN_OFFSCREEN_OFFSET_PX;
  // Right-to-left content overflows to the left, and can be scrolled to.
  const isOffscreenLeft =
    (style.direction === "ltr" || isFixed) &&
    left < 0 &&
    (isPositioned ? left + rect.width <= 0 : left < -MIN_OFFSCREEN_OFFSET_PX);
  return isOffscreenLeft || (isPositioned && top < 0 && top + rect.height <= 0);
}

/**
 * Returns `null` if nothing in the subtree of `element` is visible.
 * @param {Element} element
 * @param {Visibility | null} parentVisibility
 * @returns {Visibility | null}
 */
function computeVisibility(element, parentVisibility) {
  const name = element.localName;
  if (UNRENDERED_TAGS.has(name)) return null;
  const style = getComputedStyle(element);
  const { display } = style;
  if (display === "none") return null;
  const { position } = style;
  /** @type {Visibility} */
  const visibility = {
    element,
    name,
    parent: parentVisibility,
    style,
    display,
    position,
    rect: undefined,
    isOffscreen: parentVisibility?.isOffscreen ?? false,
    clipMode: parentVisibility?.clipMode ?? "none",
    clipRect: parentVisibility?.clipRect,
    isInlineBlock: parentVisibility?.display === "inline-flex" && isFlexRow(parentVisibility),
    isExpanded: parentVisibility?.isExpanded || (hasExpandedElements && expandedElements.has(element)),
    // Every property is declared here, so that all these objects have one shape.
    isInShadowTree: parentVisibility?.isInShadowTree ?? false,
    isAtomic: false,
    isPlain: false,
    isPlaceholder: false,
    isSectionLabel: false,
    hasVisibleStyle: undefined,
    isTextIndentedAway: undefined,
    whiteSpaceCollapse: undefined,
    collectedLines: undefined,
    column: undefined,
  };
  // The root and the body propagate their overflow to the viewport, and their opacity fades in the whole page.
  if (display === "contents" || !parentVisibility || name === "body") return visibility;
  if (style.opacity === "0" && !willFadeIn(element, style)) return null;
  if (display === "inline" && position === "static") return visibility;
  if (isFullyClipped(style, position) && !hasScrollTimeline(style)) return null;
  const rect = (visibility.rect = element.getBoundingClientRect());
  // An expanded slide keeps its position in its carousel's track.
  if (!visibility.isExpanded || position === "absolute" || position === "fixed") {
    visibility.isOffscreen = isOffscreen(element, rect, visibility);
  }
  if (position === "fixed" || (position === "absolute" && visibility.clipMode === "flow")) visibility.clipMode = "none";
  if (
    visibility.clipRect &&
    rect.height > 0 &&
    (rect.bottom <= visibility.clipRect.top + 1 || rect.top >= visibility.clipRect.bottom - 1)
  ) return null;
  // Without its borders, a box of at most 4 px may have zero client size.
  const { width, height } = rect;
  if (width <= 4 || height <= 4) {
    if (/^matrix\((0, 0,|[^,]+, 0, 0, 0,)/.test(style.transform) && !hasScrollTimeline(style)) return null;
    const hasZeroSizeClip =
      (element.clientWidth <= 1 && style.overflowX !== "visible") ||
      (element.clientHeight <= 1 && style.overflowY !== "visible" && !isLayoutDeferred(element, style));
    if (hasZeroSizeClip && display !== "inline" && visibility.clipMode === "none") visibility.clipMode = "flow";
  } else if (width < MAX_CLIP_RECT_WIDTH_PX && height < 2 * MAX_CLIP_RECT_WIDTH_PX && /hidden|clip/.test(style.overflowY)) {
    visibility.clipRect = rect;
  }
  if (visibility.clipMode === "flow" && position !== "static") visibility.clipMode = "all";
  return visibility;
}

/** @param {string} color */
const isTransparent = (color) => color.startsWith("rgba") && color.endsWith(", 0)");

/** @param {Visibility} visibility */
const isFlexRow = ({ display, style }) => display.endsWith("flex") && style.flexDirection.startsWith("row");

/** @param {Visibility} visibility */
const getRect = (visibility) => visibility.rect ?? visibility.element.getBoundingClientRect();

/** @param {Visibility} visibility */
const isVisible = (visibility) => !visibility.isOffscreen && visibility.clipMode === "none" && (visibility.hasVisibleStyle ??= visibility.style.visibility === "visible");

/**
 * @param {Visibility} visibility
 * @returns {boolean}
 */
const isTextIndentedAway = (visibility) =>
  (visibility.isTextIndentedAway ??= visibility.display === "inline" && visibility.parent ? isTextIndentedAway(visibility.parent) : parseFloat(visibility.style.textIndent) <= -999);

/**
 * Whether the text nodes that are direct children of `element` are legible.
 * @param {Element} element
 * @param {Visibility} visibility
 */
function isTextVisible(element, visibility) {
  const { style } = visibility;
  if (!isVisible(visibility) || parseFloat(style.fontSize) < 1 || isTextIndentedAway(visibility)) return false;
  if (!isTransparent(style.color) || element instanceof SVGElement) return true;
  // Outlined and gradient headings also have a transparent `color`.
  if (style.webkitTextStrokeWidth !== "0px" || style.textShadow !== "none") return true;
  for (let ancestor = /** @type {Element | null} */ (element); ancestor; ancestor = getFlatTreeParent(ancestor)) {
    if (getComputedStyle(ancestor).backgroundClip.includes("text")) return true;
  }
  return isCanvasTextLayer(visibility);
}

/** @type {WeakSet<Element>} The canvases whose content is also in a text layer. */
const canvasesWithTextLayer = new WeakSet();

/**
 * Whether transparent text is positioned over a canvas that draws the same text, as in a PDF viewer.
 * @param {Visibility} visibility
 */
function isCanvasTextLayer(visibility) {
  const rect = getRect(visibility);
  let isPositioned = false;
  for (let [layer, depth] = [visibility, 0]; layer.parent && depth < 6; [layer, depth] = [layer.parent, depth + 1]) {
    isPositioned ||= layer.style.position === "absolute";
    const canvas = isPositioned && layer.parent.element.querySelector(":scope > canvas, :scope > * > canvas");
    if (canvas && containsCenter(canvas.getBoundingClientRect(), rect)) {
      canvasesWithTextLayer.add(canvas);
      return true;
    }
  }
  return false;
}

/**
 * @param {DOMRect} outer
 * @param {DOMRect} inner
 */
function containsCenter(outer, inner) {
  const [x, y] = [inner.left + inner.width / 2, inner.top + inner.height / 2];
  return x >= outer.left && x <= outer.right && y >= outer.top && y <= outer.bottom;
}

/** @param {Element} element */
function hasVisibleBox(element) {
  const visibility = computeVisibilityFromRoot(element);
  return visibility !== null && isVisible(visibility) && element.getBoundingClientRect().height > 0;
}
