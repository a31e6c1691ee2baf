// Tracks DOM mutations and the page's event listeners, and dispatches the events that an advanced clock would skip.

/** A longer animation is not an entrance effect, and its last frame may hide the content. */
const MAX_ANIMATION_MS = 10_000;
/** A larger batch of attribute changes counts as a change of the content, whatever its result. */
const MAX_HASHED_RECORDS = 500;

const documentState = {
  changeCount: 0,
  /** The part of `changeCount` that changed only attributes. */
  attributeChangeCount: 0,
  /** Returns to an earlier value when every attribute does, as those of a sticky header do after scrolling back. */
  attributeChecksum: 0,
  textEditCount: 0,
  /** Characters added minus characters removed. `peakTextLength` is its maximum so far. */
  netTextLength: 0,
  peakTextLength: 0,
  hasClosedRoots: false,
  /** Animation events and resize observers are dispatched only in a native frame. */
  needsNativeFrame: false,
  hasAnimationListener: false,
  isLoadForced: false,
};

/** @type {(Document | ShadowRoot)[]} */
const documentRoots = [];
/** @type {Set<EventTarget>} */
const scrollListeners = new Set();
/** @type {Set<unknown>} The listeners and images that wait for a `load` event of the page or of an image. */
const loadListeners = new Set();
/** @type {Set<HTMLImageElement | HTMLMediaElement>} */
const mediaWithListeners = new Set();
/** @type {WeakSet<EventTarget>} */
const scriptsWithLoadListeners = new WeakSet();
/** @type {MutationObserver | undefined} */
let mutationObserver;
const nativeReplaceState = globalThis.History?.prototype.replaceState;
let wasDocumentParsed = false;
let hasCapturingScrollListener = false;
let observedRootCount = 0;
let mutationCountAtLastFinish = -1;

/** @param {Node | null} node */
const isScriptOrStyle = (node) => node?.nodeName === "SCRIPT" || node?.nodeName === "STYLE";

/** @param {NodeList} nodes */
function sumTextLength(nodes) {
  let length = 0;
  for (const node of nodes) {
    if (!isScriptOrStyle(node) && node.nodeType !== Node.COMMENT_NODE) length += node.textContent?.length ?? 0;
  }
  return length;
}

/** @type {WeakMap<Node, number>} */
const checksumSeeds = new WeakMap();
let lastChecksumSeed = 0;

/**
 * Returns the 32-bit FNV-1a hash of an attribute of `element`.
 * @param {Node} element
 * @param {string} text The attribute's name and value.
 */
function hashAttribute(element, text) {
  let hash = checksumSeeds.get(element) ?? Math.imul(++lastChecksumSeed, 0x9e3779b1);
  checksumSeeds.set(element, hash);
  for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  return hash;
}

/** @param {MutationRecord[]} records */
function updateAttributeChecksum(records) {
  const attributeRecords = records.filter((record) => record.type === "attributes" && record.attributeNamespace === null);
  if (attributeRecords.length > MAX_HASHED_RECORDS) return;
  documentState.attributeChangeCount += attributeRecords.length;
  for (const [element, elementRecords] of Map.groupBy(attributeRecords, (record) => /** @type {Element} */ (record.target))) {
    for (const [name, [{ oldValue }]] of Map.groupBy(elementRecords, (record) => record.attributeName ?? "")) {
      // An empty `class` or `style` equals an absent one, unlike an empty `hidden`.
      const hashValue = (/** @type {string | null} */ value) => hashAttribute(element, `${name}=${value ?? (name === "class" || name === "style" ? "" : "\0")}`);
      documentState.attributeChecksum = (documentState.attributeChecksum + hashValue(element.getAttribute(name)) - hashValue(oldValue)) >>> 0;
    }
  }
}

const countNodeChanges = () => documentState.changeCount - documentState.attributeChangeCount;

/** Returns a number that differs between any two states of the DOM, but for a hash collision. */
const getContentVersion = () => countNodeChanges() + documentState.attributeChecksum;

/** @param {MutationRecord[]} records */
function countMutations(records) {
  documentState.changeCount += records.length;
  updateAttributeChecksum(records);
  // The last 200 records are enough to detect a burst of mutations.
  for (const { type, target, addedNodes, removedNodes, oldValue } of records.slice(-200)) {
    if (type === "attributes" || isScriptOrStyle(target) || isScriptOrStyle(target.parentNode)) continue;
    const addedLength = type === "childList" ? sumTextLength(addedNodes) : (target.nodeValue?.length ?? 0);
    const removedLength = type === "childList" ? sumTextLength(removedNodes) : (oldValue?.length ?? 0);
    if (addedLength + removedLength > 0) documentState.textEditCount++;
    documentState.netTextLength += addedLength - removedLength;
  }
  documentState.peakTextLength = Math.max(documentState.peakTextLength, documentState.netTextLength);
}

/** Latches, because a late `document.write` resets `readyState` to "loading" permanently. */
const isDocumentParsed = () => (wasDocumentParsed ||= document.readyState !== "loading" || documentState.isLoadForced);

/**
 * Many pages change their title and URL on scroll, but the response must identify the page that was opened.
 * @returns {() => void} A function that restores `document.title` and `location.href`.
 */
function saveTitleAndUrl() {
  const [title, url] = [document.title, location.href];
  return () => {
    if (location.href === url) return;
    document.title = title;
    runCallback(nativeReplaceState, history, [history.state, "", url]);
  };
}

/**
 * @param {object} owner
 * @param {string} name
 * @param {(receiver: any) => void} onSet
 */
function observeSetter(owner, name, onSet) {
  const descriptor = Object.getOwnPropertyDescriptor(owner, name);
  Object.defineProperty(owner, name, {
    ...descriptor,
    set(value) {
      descriptor?.set?.call(this, value);
      onSet(this);
    },
  });
}

/** Observes new entries of `documentRoots`, but only after parsing: observing the parser would slow down every page. */
function observeMutations() {
  if (!mutationObserver || !isDocumentParsed()) return;
  const options = { subtree: true, childList: true, attributeOldValue: true, characterDataOldValue: true };
  for (; observedRootCount < documentRoots.length; observedRootCount++) mutationObserver.observe(documentRoots[observedRootCount], options);
}

function finishAnimations() {
  if (mutationCountAtLastFinish === documentState.changeCount) return;
  mutationCountAtLastFinish = documentState.changeCount;
  for (const animation of document.getAnimations()) {
    const endTimeMs = animation.effect?.getComputedTiming().endTime;
    if (animation.playState === "running" && typeof endTimeMs === "number" && endTimeMs <= MAX_ANIMATION_MS) {
      runCallback(animation.finish, animation, []);
      documentState.needsNativeFrame ||= documentState.hasAnimationListener;
    }
  }
}

/** Resolves at the next native animation frame. The timeout is short if none may come, as in an offscreen iframe. */
function waitForNativeFrame() {
  documentState.needsNativeFrame = false;
  return new NativePromise((resolve) => {
    nativeRequestAnimationFrame(resolve);
    const isRendered = window === top && document.readyState === "complete" && !document.hidden;
    nativeSetTimeout(resolve, (isRendered ? 250 : 50) / cpuShare);
  });
}

const isDocumentLoaded = () => documentState.isLoadForced || document.readyState === "complete";

/** Whether pending images could change the text, which requires a script that listens for their loading. */
function dependsOnLoadEvent() {
  const hasHandler =
    globalThis.onload ||
    globalThis.onpageshow ||
    document.onreadystatechange ||
    document.querySelector("img:is([onload], [onerror])");
  return loadListeners.size > 0 || frames.length > 0 || Boolean(hasHandler);
}

/**
 * @param {unknown} target
 * @param {string} type
 */
function isLoadEvent(target, type) {
  if (target instanceof HTMLImageElement) return type === "load" || type === "error";
  return (target === document || (target ?? globalThis) === globalThis) && /^(load|readystatechange|pageshow)$/.test(type);
}

/**
 * @param {unknown} target
 * @param {unknown} listener
 */
function recordLoadListener(target, listener) {
  loadListeners.add(listener);
  if (target instanceof HTMLImageElement) mediaWithListeners.add(target);
}

/** Returns the images and media elements whose loading a script observes. */
function listObservedMedia() {
  const images = document.querySelectorAll("img");
  const players = /** @type {NodeListOf<HTMLMediaElement>} */ (document.querySelectorAll("audio, video"));
  const hasHandler = (/** @type {HTMLElement} */ element) => element.onload ?? element.onerror ?? element.onloadedmetadata ?? element.onloadeddata ?? element.oncanplay;
  return [...mediaWithListeners, ...[...images, ...players].filter(hasHandler)];
}

/**
 * Navigates to `url` after `delaySeconds` of page time. A refresh to the current URL is ignored.
 * @param {string} url
 * @param {number} delaySeconds
 */
function scheduleRefresh(url, delaySeconds) {
  if (url !== location.href) addTimer(() => location.replace(url), Math.min(delaySeconds, 86_400) * 1000);
}

/**
 * Dispatches the page's load events although an image or an iframe is still loading. Also schedules its refresh, which
 * the browser does only after the native event.
 * @param {string | null} refreshHeader
 */
function forceLoadEvent(refreshHeader) {
  if (isDocumentLoaded()) return;
  documentState.isLoadForced = true;
  const refresh = refreshHeader ?? document.querySelector("meta[http-equiv=refresh i]")?.getAttribute("content");
  const [, delaySeconds, , target] = /^\s*([\d.]+)[\s;,]+(?:url\s*=\s*)?(["']?)(.+?)\2?\s*$/i.exec(refresh ?? "") ?? [];
  const refreshUrl = target && URL.parse(target, document.baseURI)?.href;
  if (refreshUrl?.startsWith("http")) scheduleRefresh(refreshUrl, parseFloat(delaySeconds));
  if (document.readyState === "loading") return;
  Object.defineProperty(document, "readyState", { value: "complete", configurable: true });
  document.dispatchEvent(new Event("readystatechange"));
  dispatchEvent(new Event("load"));
  dispatchEvent(new PageTransitionEvent("pageshow"));
}

/** @param {Event} event */
function suppressDuplicateLoad(event) {
  if (event.isTrusted && documentState.isLoadForced && event.target === document) event.stopImmediatePropagation();
}

if (isWindowRealm) {
  documentRoots.push(document);
  mutationObserver = new MutationObserver(countMutations);
  for (const type of ["load", "pageshow"]) nativeAddEventListener.call(globalThis, type, suppressDuplicateLoad, true);
  // The extractor dispatches this event after it has changed the DOM itself.
  nativeAddEventListener.call(globalThis, "porthole:discardMutations", () => mutationObserver?.takeRecords());
  observeCalls(Element.prototype, "attachShadow", (root) => {
    documentRoots.push(root);
    documentState.changeCount++;
    documentState.hasClosedRoots ||= root.mode === "closed";
  });
  for (const owner of [Element.prototype, ShadowRoot.prototype, Document]) {
    observeCalls(owner, owner === Document ? "parseHTMLUnsafe" : "setHTMLUnsafe", (_result, _receiver, [html]) => {
      documentState.hasClosedRoots ||= /closed/i.test(html);
    });
  }
  for (const name of ["write", "writeln"]) {
    observeCalls(Document.prototype, name, (_result, _receiver, chunks) => {
      documentState.hasClosedRoots ||= /shadowrootmode\W+closed/i.test(chunks.join(""));
    });
  }
  observeCalls(ResizeObserver.prototype, "observe", () => void (documentState.needsNativeFrame = true));
  observeCalls(EventTarget.prototype, "addEventListener", (_result, target, [type, listener, options]) => {
    if (isLoadEvent(target, type)) recordLoadListener(target, listener);
    const isCapturing = options === true || options?.capture === true;
    recordMediaListener(target, type, isCapturing);
    if (target instanceof HTMLScriptElement && type === "load") scriptsWithLoadListeners.add(target);
    recordInputListener(target, type, listener, options);
    awaitsServiceWorker ||= type === "controllerchange" || type === "updatefound" || type === "statechange";
    if (type === "scroll") {
      scrollListeners.add(target ?? globalThis);
      hasCapturingScrollListener ||= isCapturing;
    }
    documentState.hasAnimationListener ||= type === "animationend" || type === "transitionend" || type === "finish";
  });
  observeCalls(HTMLImageElement.prototype, "decode", (_result, image) => recordLoadListener(image, image));
  for (const type of ["load", "error"]) {
    observeSetter(HTMLElement.prototype, `on${type}`, (element) => isLoadEvent(element, type) && recordLoadListener(element, element));
  }
  observeSetter(HTMLElement.prototype, "onscroll", (element) => scrollListeners.add(element));
  // A field's displayed value can change without a DOM mutation.
  for (const fieldClass of [HTMLInputElement, HTMLTextAreaElement, HTMLSelectElement]) {
    observeSetter(fieldClass.prototype, "value", () => documentState.changeCount++);
  }
  observeSetter(HTMLSelectElement.prototype, "selectedIndex", () => documentState.changeCount++);
}
