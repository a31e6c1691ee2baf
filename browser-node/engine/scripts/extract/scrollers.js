// Finds the scroll containers that may render only their rows in view, and scrolls them.

const MAX_SAMPLED_TEXT_NODES = 300;

/**
 * Returns the rectangles of the first and the last rendered text nodes of `root`, and whether that is all of them.
 * @param {Element} root
 */
function sampleTextRects(root) {
  const [walker, range] = [document.createTreeWalker(root, NodeFilter.SHOW_TEXT), new Range()];
  /** @type {DOMRect[]} */
  const rects = [];
  const addRects = (/** @type {() => Node | null} */ getNextNode, /** @type {number} */ maxCount) => {
    for (let node = getNextNode(); node; node = getNextNode()) {
      if (node.nodeValue?.trim() === "") continue;
      range.selectNodeContents(node);
      const rect = range.getBoundingClientRect();
      if (rect.height > 0) rects.push(rect);
      if (--maxCount === 0) return false;
    }
    return true;
  };
  const isComplete = addRects(() => walker.nextNode(), MAX_SAMPLED_TEXT_NODES);
  if (!isComplete) {
    walker.currentNode = root;
    let isAtEnd = true;
    addRects(() => (isAtEnd ? ((isAtEnd = false), walker.lastChild()) : walker.previousNode()), MAX_SAMPLED_TEXT_NODES / 10);
  }
  return { rects, isComplete };
}

/** @param {Element} scroller */
const isWheelDriven = (scroller) => scroller !== document.scrollingElement && !/auto|scroll/.test(getComputedStyle(scroller).overflowY);

/**
 * Whether `scroller` has a large gap without text, or starts at its end as a chat does.
 * @param {Element} scroller
 */
function mayBeVirtualized(scroller) {
  const { scrollTop, scrollHeight, clientHeight, scrollWidth, clientWidth } = scroller;
  const isWheel = isWheelDriven(scroller);
  const isTall = scrollHeight > clientHeight * (isWheel ? 1.5 : 1.1);
  if (!isTall && (isWheel || scrollWidth < clientWidth * 1.5)) return false;
  const { rects, isComplete } = sampleTextRects(scroller);
  // An empty scroller is the scrollbar of content beside it.
  if (rects.length < (isWheel ? 4 : 2)) return !isWheel && rects.length === 0 && !scroller.querySelector("img, svg, canvas, iframe, video");
  const box = scroller.getBoundingClientRect();
  const right = Math.max(...rects.map((rect) => rect.right));
  if (!isWheel && scrollWidth - (right - box.left + scroller.scrollLeft) > clientWidth / 2 && isComplete) return true;
  if (!isTall) return false;
  if (!isWheel && (scrollTop > 0 || getComputedStyle(scroller).flexDirection === "column-reverse")) return true;
  rects.sort((a, b) => a.top - b.top);
  const [top, bottom] = [rects[0].top, Math.max(...rects.map((rect) => rect.bottom))];
  const hasInnerGap = isComplete && !isWheel && rects.some((rect, index) => index > 0 && rect.top - rects[index - 1].bottom > clientHeight);
  return hasInnerGap || scrollHeight - (bottom - top) > Math.max(clientHeight / (isWheel ? 1 : 4), 120);
}

/**
 * Returns the element whose content `scroller` moves.
 * @param {Element} scroller
 */
function findScrolledRoot(scroller) {
  let root = scroller;
  for (let depth = 0; depth < 3 && root.parentElement && root.textContent.trim() === ""; depth++) root = root.parentElement;
  return root;
}

/**
 * Returns the top and the height of the part of `scroller` that is in view.
 * @param {Element} scroller
 */
const getScrollport = (scroller) =>
  (scroller === document.scrollingElement ? { top: 0, height: innerHeight } : { top: scroller.getBoundingClientRect().top, height: scroller.clientHeight });

/**
 * @param {Element} scroller
 * @param {ScrollToOptions} position
 */
function scrollAndNotify(scroller, position) {
  scroller.scrollTo({ ...position, behavior: "instant" });
  // The native event is dispatched only with the next frame.
  const isRootScroller = scroller === document.scrollingElement;
  (isRootScroller ? document : scroller).dispatchEvent(new Event("scroll", { bubbles: isRootScroller }));
}

/**
 * @param {Element} scroller
 * @param {number} deltaY
 */
function dispatchWheel(scroller, deltaY) {
  const { left, top, width, height } = scroller.getBoundingClientRect();
  const target = document.createTreeWalker(scroller, NodeFilter.SHOW_TEXT).nextNode()?.parentElement ?? scroller;
  // Chromium would give the legacy `wheelDeltaY` of a synthetic event the wrong sign.
  const init = { deltaY, wheelDeltaY: Math.round(-deltaY), clientX: left + width / 2, clientY: top + height / 2, bubbles: true, cancelable: true, composed: true };
  target.dispatchEvent(new WheelEvent("wheel", init));
}

/**
 * Returns the longest scroll distance that keeps some of the rendered `lines` in view.
 * @param {{ top: number }[]} lines
 * @param {{ top: number, height: number }} scrollport
 * @param {number} direction
 */
function computeScrollStep(lines, { top, height }, direction) {
  let extent = height;
  for (const offset of lines.map((line) => (direction > 0 ? line.top - top : top + height - line.top)).sort((a, b) => a - b)) {
    if (offset > extent && offset - extent <= MAX_LINE_GAP_PX) extent = offset;
  }
  return extent - Math.min(height / 3, MAX_LINE_GAP_PX);
}
