// Scrolls the part of the page that a screenshot shows into view.

/**
 * Returns the page's main scroller. In an application's layout, it is an element that fills most of the viewport.
 * @returns {Element}
 */
function findMainScroller() {
  const root = document.scrollingElement ?? document.documentElement;
  if (root.scrollHeight > innerHeight + 1) return root;
  const isMainScroller = (/** @type {Element} */ element) =>
    element.clientHeight > innerHeight / 2 && element.scrollHeight > element.clientHeight + 1 && !isWheelDriven(element);
  return document.elementsFromPoint(innerWidth / 2, innerHeight / 2).findLast(isMainScroller) ?? root;
}

/**
 * @param {Element | null} element The element to show, or `null` for the page.
 * @param {number | null} requestedOffset In pixels from the top, or `null` for the target of the URL's fragment.
 */
function scrollToScreenshotArea(element, requestedOffset) {
  const toPageRect = (/** @type {number[]} */ [left, top, width, height]) =>
    ({ left: clampCount(left + scrollX), top: clampCount(top + scrollY), width: clampCount(width), height: clampCount(height) });
  const scroller = findMainScroller();
  const scrollport = getScrollport(scroller);
  if (element) {
    const offset = requestedOffset ?? 0;
    element.scrollIntoView({ block: element.getBoundingClientRect().height > innerHeight ? "start" : "center", inline: "nearest", behavior: "instant" });
    scrollAndNotify(scroller, { top: scroller.scrollTop + offset });
    const { left, top, width, height } = element.getBoundingClientRect();
    const [sliceLeft, sliceTop] = [Math.max(left, 0), Math.max(top + offset, 0)];
    const sliceHeight = Math.min(top + height, scrollport.top + scrollport.height) - sliceTop;
    return { totalHeight: clampCount(height), offset, slice: toPageRect([sliceLeft, sliceTop, Math.min(left + width, innerWidth) - sliceLeft, sliceHeight]) };
  }
  const target = requestedOffset === null ? findFragmentTarget() : null;
  target?.scrollIntoView({ behavior: "instant" });
  const offset = clampCount(target ? scroller.scrollTop : (requestedOffset ?? 0));
  scrollAndNotify(scroller, { top: offset });
  // The last part starts below the top of the scrollport.
  const sliceTop = Math.max(scrollport.top, 0) + offset - scroller.scrollTop;
  const sliceBottom = Math.min(scrollport.top + scrollport.height, innerHeight);
  const totalHeight = Math.max(scroller.scrollHeight, scrollport.height);
  return { totalHeight: clampCount(totalHeight), offset, slice: toPageRect([0, sliceTop, innerWidth, sliceBottom - sliceTop]) };
}
