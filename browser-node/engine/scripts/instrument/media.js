// Finds the images, media and fonts that the text may depend on. The node keeps the requests for all others paused.

/** The load-adjusted time for which a document waits for media, in total. */
const MEDIA_WAIT_BUDGET_MS = 600;
/** The longest wait in one tick. Each tick brings the current CPU share. */
const MAX_MEDIA_WAIT_STEP_MS = 100;
/** At least the largest size at which the extractor reads an image as an icon. */
const [MAX_ICON_WIDTH_PX, MAX_ICON_HEIGHT_PX] = [192, 64];
/** At least the length of the longest name that the extractor gives an icon. */
const MAX_ICON_NAME_CHARS = 48;

const mediaState = {
  /** Set once a script waits for fonts or for any image. `document.fonts.ready` also waits for the native load event. */
  needsAllMedia: false,
  /** Set once a script has read the size of an image that it would have found loaded. */
  hasMeasuredPendingImage: false,
  remainingWaitMs: MEDIA_WAIT_BUDGET_MS,
};
/** @type {WeakMap<Element, string>} The sources of each element when it was last reported as required. */
const reportedSources = new WeakMap();
/** @type {Set<Promise<unknown>>} */
const pendingMediaLoads = new Set();
/** @type {WeakSet<Element>} The elements that were required, but not waited for. */
const unawaitedMedia = new WeakSet();
/** @type {Record<string, PropertyDescriptor>} */
const nativeImageProperties = Object.getOwnPropertyDescriptors(globalThis.HTMLImageElement?.prototype ?? {});

/**
 * Unlike a script's read of the property `name`, this does not count as observing `image`.
 * @param {HTMLImageElement} image
 * @param {"complete" | "width" | "height"} name
 */
const readImageProperty = (image, name) => reflectApply(/** @type {Function} */ (nativeImageProperties[name].get), image, []);

/** @param {HTMLImageElement | HTMLMediaElement} element */
const isMediaPending = (element) => (element instanceof HTMLImageElement ? !readImageProperty(element, "complete") : element.readyState === 0);

const isWaitingForMedia = () => pendingMediaLoads.size > 0 && mediaState.remainingWaitMs > 0;

/** @param {Promise<unknown>} promise */
function trackMediaLoad(promise) {
  const finishLoad = () => void pendingMediaLoads.delete(promise);
  pendingMediaLoads.add(promise);
  nativePromiseThen.call(promise, finishLoad, finishLoad);
}

async function waitForRequiredMedia() {
  if (!isWaitingForMedia()) return;
  const startedAtMs = getAdjustedTime();
  const timeout = new NativePromise((resolve) => nativeSetTimeout(resolve, MAX_MEDIA_WAIT_STEP_MS));
  await NativePromise.race([NativePromise.allSettled(pendingMediaLoads), timeout]);
  mediaState.remainingWaitMs -= getAdjustedTime() - startedAtMs;
}

/**
 * Whether the text may depend on the size of `image`, and only its file can tell that size.
 * @param {HTMLImageElement} image
 */
function needsNaturalSize(image) {
  // These exclude padding and borders.
  const [width, height] = [readImageProperty(image, "width"), readImageProperty(image, "height")];
  if (Math.min(width, height) > 2 || !image.checkVisibility()) return false;
  if (image.closest("td, th, [role=cell], [role=gridcell]") || maySizeClippingBox(image)) return true;
  // The text mentions an icon.
  if (width > MAX_ICON_WIDTH_PX || height > MAX_ICON_HEIGHT_PX) return false;
  const name = image.alt || image.title || image.ariaLabel || "";
  const isBesideText = [image.previousSibling, image.nextSibling].some((node) => node instanceof Text && node.data.trim() !== "");
  return name === "" ? isBesideText || image.closest("li") !== null : name.length <= MAX_ICON_NAME_CHARS;
}

/**
 * Whether a `load` listener may give the height of `image` to a box that clips text, as a slider does.
 * @param {HTMLImageElement} image
 */
function maySizeClippingBox(image) {
  if (isDocumentLoaded() || !dependsOnLoadEvent()) return false;
  for (let [box, depth] = [image.parentElement, 0]; box && box !== document.body && depth < 4; [box, depth] = [box.parentElement, depth + 1]) {
    if (getComputedStyle(box).overflowY !== "visible") return box.textContent.trim() !== "";
  }
  return false;
}

/**
 * Returns every URL that `element` may request. The browser does not expose its choice until the file has loaded.
 * @param {HTMLImageElement | HTMLMediaElement} element
 */
function listSourceUrls(element) {
  const candidates = [element, ...(element.closest("picture, audio, video")?.querySelectorAll("source") ?? [])];
  const sources = candidates.flatMap((source) => [source.getAttribute("src") ?? "", ...(source.getAttribute("srcset")?.split(/\s+[\d.]+[wx]\s*,?\s*|,?\s+/) ?? [])]);
  return sources.flatMap((source) => (source && URL.parse(source, element.baseURI)?.href.match(/^http[^#]*/)?.[0]) || []);
}

/**
 * Returns the URLs of `element`, or none if they have been reported before.
 * @param {HTMLImageElement | HTMLMediaElement} element
 * @param {() => boolean} shouldWait
 */
function requireElement(element, shouldWait) {
  const urls = listSourceUrls(element);
  if (urls.length === 0 || reportedSources.get(element) === urls.join()) return [];
  reportedSources.set(element, urls.join());
  if (element.matches("[preload=none i]") || !shouldWait()) {
    unawaitedMedia.add(element);
  } else {
    if (element instanceof HTMLImageElement) loadEagerly(element);
    trackMediaLoad(new NativePromise((resolve) => ["load", "loadedmetadata", "error"].forEach((type) => nativeAddEventListener.call(element, type, resolve))));
  }
  return urls;
}

/** Returns the URLs that have become required since the last call. */
function collectRequiredMediaUrls() {
  /** @type {boolean | undefined} */
  let mayLackText;
  // Frameworks listen to every image, so after the load event a listener alone is no reason to wait.
  const shouldWaitForListener = () => (mayLackText ??= !isDocumentLoaded() || hasLittleText() || hasEmptyContainer());
  const images = /** @type {HTMLImageElement[]} */ (queryAllRoots("img").toArray());
  const unsizedUrls = images.filter((image) => isMediaPending(image) && needsNaturalSize(image)).flatMap((image) => requireElement(image, () => true));
  const observedUrls = listObservedMedia().filter(isMediaPending).flatMap((element) => requireElement(element, () => !element.matches("[loading=lazy i]") && shouldWaitForListener()));
  return [...unsizedUrls, ...observedUrls];
}

/**
 * @param {unknown} target
 * @param {string} type
 * @param {boolean} isCapturing
 */
function recordMediaListener(target, type, isCapturing) {
  if (target instanceof HTMLMediaElement) mediaWithListeners.add(target);
  const capturesImageLoads = type === "load" && isCapturing && target instanceof Node && !(target instanceof HTMLImageElement);
  mediaState.needsAllMedia ||= capturesImageLoads || type === "loadingdone";
}

if (isWindowRealm) {
  const fontSetPrototype = Object.getPrototypeOf(document.fonts);
  /** @param {Promise<unknown>} promise */
  const requireFonts = (promise) => {
    mediaState.needsAllMedia = true;
    trackMediaLoad(promise);
  };
  for (const owner of [fontSetPrototype, FontFace.prototype]) observeCalls(owner, "load", requireFonts);
  observeGetter(fontSetPrototype, "ready", requireFonts);
  observeGetter(FontFace.prototype, "loaded", requireFonts);
  observeCalls(fontSetPrototype, "check", () => void (mediaState.needsAllMedia = true));
  observeGetter(HTMLImageElement.prototype, "complete", (isComplete, image) => void (isComplete || recordLoadListener(image, image)));
  for (const name of ["naturalWidth", "naturalHeight", "width", "height"]) {
    observeGetter(HTMLImageElement.prototype, name, (size, image) => {
      mediaState.hasMeasuredPendingImage ||= size === 0 && documentState.isLoadForced && isMediaPending(image) && !reportedSources.has(image);
    });
  }
}
