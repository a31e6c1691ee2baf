// Looks for signs that a frame lacks content, by which the node judges failed requests, open streams and workers.

const MIN_TEXT_CHARS = 200;
const MAX_INSPECTED_ELEMENTS = 500;
/** A smaller frame is a tracker or a button. */
const [MIN_FRAME_WIDTH, MIN_FRAME_HEIGHT] = [100, 40];

const CONTAINER_SELECTOR = `main, article, section, ul, ol, dl, table, tbody, [role=list], [role=feed], [role=grid],
  :is(div, p, pre, span, td, dd, b, strong, output, h1, h2, h3)[id], div[class]`;
const NON_CONTENT_SELECTOR = `header, footer, nav, aside, form, dialog, button, a, pre *, svg, [role=navigation], [role=search],
  [role=dialog], [role=alert], [role=status], [role=listbox], [aria-hidden=true], [aria-live=assertive]`;
const CONTENT_CLASS_PATTERN = /(^|[\s_-])(results?|list|items|feed|comments|reviews|posts|products|cards|grid|table|content|data)($|\s)/i;
const NON_CONTENT_NAME_PATTERN =
  /modal|portal|toast|overlay|popup|tooltip|dialog|banner|cookie|consent|announce|menu|spacer|anchor|version|fb-root|(^|[\s_-])(ads?|top|nav|toc|user|account|error)($|[\s_-])/i;
const NAMED_OR_CELL_IMAGE_SELECTOR = `img:is([alt]:not([alt=""]), [title], [aria-label], :is(td, th, [role=cell], [role=gridcell]) *)`;
const ACTIVITY_INDICATOR_SELECTOR = `[class*=spinner i], [class*=skeleton i], [data-testid*=spinner i], [data-testid*=skeleton i],
  [aria-label^=loading i], [aria-label^="running." i], img[alt^="running." i]`;

/** @type {number | null} `documentState.textEditCount` when a stream delivered its first message. */
let textEditCountAtFirstMessage = null;
let hasFailedAwaitedScript = false;

/** @param {string} selector */
const queryAllRoots = (selector) => documentRoots.values().flatMap((root) => root.querySelectorAll(selector));

function hasLittleText() {
  let charCount = 0;
  const walker = document.createTreeWalker(document.body ?? document, NodeFilter.SHOW_TEXT);
  for (let node = walker.nextNode(); node && charCount < MIN_TEXT_CHARS; node = walker.nextNode()) {
    if (!isScriptOrStyle(node.parentNode)) charCount += node.nodeValue?.trim().length ?? 0;
  }
  return charCount < MIN_TEXT_CHARS;
}

/**
 * Whether `element`, which has no children, appears to be waiting for a script to fill it.
 * @param {Element} element
 */
function isContentContainer(element) {
  if (element.shadowRoot || element.closest(NON_CONTENT_SELECTOR)) return false;
  if (NON_CONTENT_NAME_PATTERN.test(`${element.id} ${element.className}`)) return false;
  if (element.localName === "div" && !element.id && !CONTENT_CLASS_PATTERN.test(element.className)) return false;
  // An empty `span` with an ID is a link target, unless it continues a line, as in "Price: <span id=price>".
  if (element.localName === "span" && !(element.previousSibling instanceof Text && element.previousSibling.data.trim())) return false;
  if (element.id && document.querySelector(`a[href$="#${CSS.escape(element.id)}"]`)) return false;
  const { position, backgroundImage } = getComputedStyle(element);
  return element.checkVisibility({ visibilityProperty: true }) && /static|relative/.test(position) && backgroundImage === "none";
}

function hasEmptyContainer() {
  const emptyElements = queryAllRoots(CONTAINER_SELECTOR).filter((element) => element.childElementCount === 0 && !element.textContent?.trim());
  return emptyElements.take(MAX_INSPECTED_ELEMENTS).some(isContentContainer);
}

/** Whether the page shows a spinner or a skeleton, or the root element of its application has a running state. */
function showsActivityIndicator() {
  const isVisible = (/** @type {Element} */ element) =>
    element.checkVisibility({ opacityProperty: true, visibilityProperty: true }) && element.getBoundingClientRect().height > 0;
  const hasRunningState = (/** @type {Element} */ element) =>
    [...element.attributes].some(({ name, value }) => /^data-.*(state|status)$/.test(name) && /^(running|loading|pending|busy)$/i.test(value));
  const outerElements = document.querySelectorAll("body, body > *, body > * > *, body > * > * > *, body > * > * > * > *");
  return (
    queryAllRoots(ACTIVITY_INDICATOR_SELECTOR).take(MAX_INSPECTED_ELEMENTS).some(isVisible) ||
    outerElements.values().take(MAX_INSPECTED_ELEMENTS).some((element) => hasRunningState(element) && element.clientWidth > innerWidth / 2)
  );
}

/** Whether an image that has not finished may be an icon, or a script listens for it or may measure it on `load`. */
function awaitsImage() {
  const isAwaited = (/** @type {Element} */ image) => image instanceof HTMLImageElement && isMediaPending(image) && !unawaitedMedia.has(image);
  const lacksSize = (/** @type {Element} */ image) => reportedSources.has(image) && isAwaited(image) && needsNaturalSize(/** @type {HTMLImageElement} */ (image));
  return listObservedMedia().some(isAwaited) || queryAllRoots(NAMED_OR_CELL_IMAGE_SELECTOR).some(lacksSize) || (dependsOnLoadEvent() && hasLittleText());
}

function collectEvidence() {
  return {
    isTooSmall: isWindowRealm && (innerWidth < MIN_FRAME_WIDTH || innerHeight < MIN_FRAME_HEIGHT),
    hasLittleText: isWindowRealm && hasLittleText(),
    hasEmptyContainer: isWindowRealm && hasEmptyContainer(),
    showsActivityIndicator: isWindowRealm && showsActivityIndicator(),
    hasTextFromStream: textEditCountAtFirstMessage !== null && documentState.textEditCount > textEditCountAtFirstMessage,
    hasFailedAwaitedScript,
    awaitsImage: isWindowRealm && awaitsImage(),
  };
}

function recordStreamMessage() {
  observeMutations();
  // Edits cannot be observed in a worker or during parsing, so any message is then assumed to bring text.
  textEditCountAtFirstMessage ??= isWindowRealm && isDocumentParsed() ? documentState.textEditCount : -1;
}

/** @param {Event} event */
function recordScriptFailure({ target }) {
  hasFailedAwaitedScript ||= target instanceof HTMLScriptElement && (target.onload !== null || scriptsWithLoadListeners.has(target));
}

if (isWindowRealm) nativeAddEventListener.call(globalThis, "error", recordScriptFailure, true);

for (const name of /** @type {const} */ (["WebSocket", "EventSource"])) {
  /** @type {any} */ (globalThis)[name] = new Proxy(globalThis[name], {
    construct(NativeStream, args, newTarget) {
      const stream = reflectConstruct(NativeStream, args, newTarget);
      // An event stream may use any event type, so its `open` event stands for its first message.
      nativeAddEventListener.call(stream, name === "WebSocket" ? "message" : "open", recordStreamMessage, { once: true });
      return stream;
    },
  });
}
