// Triggers lazy-loaded content by reporting the targets of intersection observers as visible, one batch for each call.

/**
 * @typedef {object} IntersectionRecord
 * @property {number} top The target's offset from the top of the document when it was last reported.
 * @property {number} peakTextLength `documentState.peakTextLength` at that time.
 */

/** @type {Map<IntersectionObserver, { callback: Function, targets: Map<Element, IntersectionRecord | null> }>} */
const intersectionObservers = new Map();
/** @type {WeakSet<Element>} */
const triggeredLazyFrames = new WeakSet();

/** @param {Element} target */
const getDocumentTop = (target) => target.getBoundingClientRect().top + scrollY;

/**
 * Each `target` is reported once, and again if it is the sentinel of a list and new text has moved it down.
 * @param {Element} target
 * @param {IntersectionRecord | null} previous
 */
function needsIntersectionEntry(target, previous) {
  if (previous && (documentState.peakTextLength <= previous.peakTextLength || (target.textContent?.length ?? 0) > 200)) return false;
  return target.checkVisibility() && (!previous || getDocumentTop(target) > previous.top + 1);
}

function listPendingLazyFrames() {
  const frames = /** @type {NodeListOf<HTMLIFrameElement>} */ (document.querySelectorAll("iframe[loading=lazy i]"));
  return [...frames].filter((frame) => !triggeredLazyFrames.has(frame) && frame.checkVisibility());
}

function hasPendingLazyContent() {
  for (const { targets } of intersectionObservers.values()) {
    for (const [target, previous] of targets) if (needsIntersectionEntry(target, previous)) return true;
  }
  return listPendingLazyFrames().length > 0;
}

/**
 * @param {Element} target
 * @param {boolean} isIntersecting
 */
function buildIntersectionEntry(target, isIntersecting) {
  const rect = target.getBoundingClientRect();
  return {
    target,
    isIntersecting,
    isVisible: isIntersecting,
    intersectionRatio: isIntersecting ? 1 : 0,
    boundingClientRect: rect,
    intersectionRect: isIntersecting ? rect : new DOMRect(),
    rootBounds: new DOMRect(0, 0, innerWidth, innerHeight),
    time: getPageTime(),
  };
}

/**
 * Starts the request of a natively lazy `element`, and leaves its attribute as it was.
 * @param {HTMLIFrameElement | HTMLImageElement} element
 */
function loadEagerly(element) {
  if (element.loading !== "lazy") return;
  element.loading = "eager";
  element.loading = "lazy";
}

async function triggerLazyContent() {
  for (const frame of listPendingLazyFrames()) {
    triggeredLazyFrames.add(frame);
    loadEagerly(frame);
  }
  // Measure every target before any callback runs, so that layout is computed once.
  const batches = [...intersectionObservers].map(([observer, { callback, targets }]) => {
    const dueTargets = [...targets].filter(([target, previous]) => needsIntersectionEntry(target, previous));
    for (const [target] of dueTargets) targets.set(target, { top: getDocumentTop(target), peakTextLength: documentState.peakTextLength });
    const exitEntries = dueTargets.filter(([, previous]) => previous).map(([target]) => buildIntersectionEntry(target, false));
    return { observer, callback, phases: [exitEntries, dueTargets.map(([target]) => buildIntersectionEntry(target, true))] };
  });
  for (const phase of [0, 1]) {
    const restoreTitleAndUrl = saveTitleAndUrl();
    for (const { observer, callback, phases } of batches) {
      if (phases[phase].length > 0) runCallback(callback, observer, [phases[phase], observer]);
    }
    restoreTitleAndUrl();
    await drainTasks();
  }
}

if (isWindowRealm) {
  /** @type {WeakMap<IntersectionObserver, Function>} */
  const callbacks = new WeakMap();
  const { prototype } = IntersectionObserver;
  globalThis.IntersectionObserver = new Proxy(IntersectionObserver, {
    construct(NativeObserver, args, newTarget) {
      const observer = reflectConstruct(NativeObserver, args, newTarget);
      callbacks.set(observer, args[0]);
      return observer;
    },
  });
  // The native `observe` is not called: it would report the same targets as not intersecting.
  interceptMethod(prototype, "observe", (original, observer, [target]) => {
    const callback = callbacks.get(observer);
    if (!callback || target?.nodeType !== Node.ELEMENT_NODE) return reflectApply(original, observer, [target]);
    const registration = intersectionObservers.get(observer) ?? { callback, targets: new Map() };
    intersectionObservers.set(observer, registration);
    return void registration.targets.set(target, registration.targets.get(target) ?? null);
  });
  observeCalls(prototype, "unobserve", (_result, observer, [target]) => intersectionObservers.get(observer)?.targets.delete(target));
  observeCalls(prototype, "disconnect", (_result, observer) => intersectionObservers.delete(observer));
}
