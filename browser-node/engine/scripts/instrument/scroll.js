// Triggers content that loads on scroll events. Each element with a scroll listener is scrolled to its end in steps,
// and then back to its initial position.

/**
 * @typedef {object} ScrollProgress
 * @property {number} initialScrollTop
 * @property {number} heightAtEnd `scrollHeight` when the end was last reached, or 0 before that.
 * @property {boolean} isFinished
 */

const SCROLL_STEP_COUNT = 16;
/** The maximum throttle or debounce delay of a scroll handler that is awaited. */
const MAX_SCROLL_HANDLER_DELAY_MS = 500;
/** A longer tick could be mistaken for an endless script. */
const MAX_SCROLL_TICK_MS = 250;
const MAX_SAMPLED_NODES = 2000;

/** @type {Map<Element, ScrollProgress>} */
const progressByScroller = new Map();
let hasVirtualizedList = false;
let dataRequestCount = 0;

/** @type {Map<Element, (string | null)[]>} The `STYLE_ATTRIBUTES` values of each element that scrolling made visible. */
const visibleStyleSnapshots = new Map();
const STYLE_ATTRIBUTES = ["class", "style"];

/** @param {Element} element */
function isVisibleAfterTransitions(element) {
  for (const animation of element.getAnimations()) if (animation instanceof CSSTransition) animation.finish();
  return element.checkVisibility({ opacityProperty: true, visibilityProperty: true });
}

function findNextScroller() {
  if (!document.documentElement) return null;
  if (globalThis.onscroll || document.onscroll) scrollListeners.add(document);
  for (const element of document.querySelectorAll("[onscroll]")) scrollListeners.add(element);
  // A capturing listener also receives the events of inner scrollers, so include those at the viewport's centre.
  const isBodyScroller = getComputedStyle(document.documentElement).overflowY !== "visible";
  const isInnerScroller = (/** @type {Element} */ element) => element !== document.documentElement && (element !== document.body || isBodyScroller);
  const innerScrollers = hasCapturingScrollListener ? document.elementsFromPoint(innerWidth / 2, innerHeight / 2).filter(isInnerScroller) : [];
  for (const target of [...scrollListeners, ...innerScrollers]) {
    const isElementScroller = target instanceof Element && (target !== document.body || isBodyScroller);
    const element = isElementScroller ? target : document.scrollingElement;
    if (!element || progressByScroller.get(element)?.isFinished || element.scrollHeight <= element.clientHeight + 1) continue;
    if (element === document.scrollingElement || /auto|scroll/.test(getComputedStyle(element).overflowY)) return element;
  }
  return null;
}

/** @param {Element} scroller */
function hasGrownAtEnd(scroller) {
  const heightAtEnd = progressByScroller.get(scroller)?.heightAtEnd ?? 0;
  return heightAtEnd > 0 && scroller.scrollHeight > heightAtEnd;
}

/**
 * @param {Element} scroller
 * @returns {[Node, string][]}
 */
function sampleTextNodes(scroller) {
  /** @type {[Node, string][]} */
  const texts = [];
  const walker = document.createTreeWalker(scroller, NodeFilter.SHOW_TEXT);
  for (let node = walker.nextNode(); node && texts.length < MAX_SAMPLED_NODES; node = walker.nextNode()) {
    const text = node.nodeValue ?? "";
    if (/\p{L}/u.test(text) && !isScriptOrStyle(node.parentNode) && !/loading|…|\.\.\./i.test(text)) texts.push([node, text]);
  }
  return texts;
}

/**
 * @param {Element} scroller
 * @param {number} top
 */
async function scrollAndRunHandlers(scroller, top) {
  const lastIdBeforeScroll = lastTimerId;
  scroller.scrollTo({ top, behavior: "instant" });
  // The native event is dispatched only with the next frame, and `suppressDuplicateScroll` stops it.
  const isRootScroller = scroller === document.scrollingElement;
  (isRootScroller ? document : scroller).dispatchEvent(new Event("scroll", { bubbles: isRootScroller }));
  await drainTasks();
  const isScrollHandlerTimer = (/** @type {Timer} */ timer) => timer.id > lastIdBeforeScroll && timer.delayMs <= MAX_SCROLL_HANDLER_DELAY_MS;
  const latestTimer = timerQueue.find((timer) => activeTimers.has(timer.id) && isScrollHandlerTimer(timer));
  if (latestTimer || isFrameScheduled) await advanceClock(Math.max((latestTimer?.dueAtMs ?? 0) - getTimerTime(), FRAME_INTERVAL_MS));
}

/**
 * Scrolls `scroller` to `top`, and records the elements that this makes visible in `visibleStyleSnapshots`.
 * @param {Element} scroller
 * @param {number} top
 */
async function scrollAndRecordStyles(scroller, top) {
  /** @type {Set<Node>} */
  const mutatedNodes = new Set();
  const observer = new MutationObserver((records) => records.forEach(({ target }) => mutatedNodes.add(target)));
  observer.observe(scroller, { subtree: true, attributeFilter: STYLE_ATTRIBUTES });
  await scrollAndRunHandlers(scroller, top);
  observer.disconnect();
  for (const element of mutatedNodes.values().take(MAX_SAMPLED_NODES)) {
    if (element instanceof Element && /static|relative/.test(getComputedStyle(element).position)) {
      if (isVisibleAfterTransitions(element)) visibleStyleSnapshots.set(element, STYLE_ATTRIBUTES.map((name) => element.getAttribute(name)));
    }
  }
}

/** Restores the sections that were visible only while scrolled into view, since they are part of the page's content. */
function restoreVisibleStyles() {
  for (const [element, attributeValues] of visibleStyleSnapshots) {
    if (isVisibleAfterTransitions(element) || !element.checkVisibility() || getDocumentTop(element) < innerHeight) continue;
    attributeValues.forEach((value, index) => element.setAttribute(STYLE_ATTRIBUTES[index], value ?? ""));
  }
  visibleStyleSnapshots.clear();
}

/**
 * Resolves to whether rows in `textsBefore` were removed by the scroll and reappear at `topBefore`.
 * @param {Element} scroller
 * @param {[Node, string][]} textsBefore
 * @param {number} topBefore
 */
async function detectRowRecycling(scroller, textsBefore, topBefore) {
  const removedTexts = new Set(textsBefore.filter(([node, text]) => !node.isConnected || node.nodeValue !== text).map(([, text]) => text));
  if (removedTexts.size >= 3) for (const [, text] of sampleTextNodes(scroller)) removedTexts.delete(text);
  if (removedTexts.size < 3) return false;
  const top = scroller.scrollTop;
  await scrollAndRunHandlers(scroller, topBefore);
  if (sampleTextNodes(scroller).some(([, text]) => removedTexts.has(text))) return true;
  await scrollAndRunHandlers(scroller, top);
  return false;
}

/**
 * Scrolls in steps until a node changes, a request starts or the end is reached. The node then waits for what that has started.
 * @param {boolean} mayLoadMore Whether to keep scrolling a list that grew when its end was reached.
 */
async function scrollUntilChange(mayLoadMore) {
  const scroller = findNextScroller();
  if (!scroller) return;
  const progress = progressByScroller.get(scroller) ?? { initialScrollTop: scroller.scrollTop, heightAtEnd: 0, isFinished: false };
  progressByScroller.set(scroller, progress);
  if (progress.heightAtEnd === 0 || (mayLoadMore && hasGrownAtEnd(scroller))) {
    const [texts, nodeChangeCount, requestCount] = [sampleTextNodes(scroller), countNodeChanges(), dataRequestCount];
    const deadlineMs = getMonotonicTime() + MAX_SCROLL_TICK_MS;
    for (;;) {
      const { scrollTop, scrollHeight, clientHeight } = scroller;
      const top = progress.heightAtEnd > 0 ? scrollHeight : scrollTop + Math.max(clientHeight, scrollHeight / SCROLL_STEP_COUNT);
      await scrollAndRecordStyles(scroller, top);
      if (top >= scrollHeight - clientHeight || scroller.scrollTop <= scrollTop) progress.heightAtEnd = scrollHeight;
      const hasChanged = countNodeChanges() !== nodeChangeCount;
      if (hasChanged && (await detectRowRecycling(scroller, texts, scrollTop))) break;
      if (progress.heightAtEnd > 0 || hasChanged || dataRequestCount !== requestCount || getMonotonicTime() > deadlineMs) return;
    }
    hasVirtualizedList = true;
  }
  progress.isFinished = true;
  await scrollAndRunHandlers(scroller, progress.initialScrollTop);
  restoreVisibleStyles();
}

/** @param {Event} event */
function suppressDuplicateScroll(event) {
  const scroller = event.target === document ? document.scrollingElement : event.target;
  if (event.isTrusted && progressByScroller.has(/** @type {Element} */ (scroller))) event.stopImmediatePropagation();
}

if (isWindowRealm) {
  nativeAddEventListener.call(globalThis, "scroll", suppressDuplicateScroll, true);
  observeCalls(globalThis, "fetch", () => void dataRequestCount++);
  observeCalls(XMLHttpRequest.prototype, "send", () => void dataRequestCount++);
}
