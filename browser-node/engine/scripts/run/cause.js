// Tracks what caused the running task, and reports it with each request. It runs before a page's own scripts in a gated
// run, in every frame and worker. A cause passes from an input event to the timers and responses that follow from it.

/**
 * @typedef {object} Cause
 * @property {number} startedAt When the first task of the chain ran, in ms since 1970. 0 for periodic work.
 * @property {boolean} isInput Whether that task handled an input event.
 * @property {number} timerDepth How many timers the chain has passed through.
 */

/** A longer chain of timers is a polling loop. */
const MAX_TIMER_DEPTH = 3;
/** A longer timer is a scheduled job, not a debounce. */
const MAX_CAUSED_DELAY_MS = 5000;
/** A step waits for timers whose delay is at most this. */
const MAX_REACTION_MS = 1000;
const INPUT_EVENTS = ["pointerdown", "mousedown", "pointerup", "mouseup", "click", "keydown", "keypress", "keyup"];
/** These events accompany an action, but the tasks that they trigger are attributed to the page. */
const NON_INPUT_EVENTS = ["pointerover", "mouseover", "pointermove", "mousemove", "focus", "scroll", "visibilitychange", "beforeunload", "pagehide"];
/** @type {Cause} */
const PERIODIC_CAUSE = { startedAt: 0, isInput: false, timerDepth: 0 };

const nativeSetTimeout = setTimeout.bind(globalThis);
const postTask = scheduler.postTask.bind(scheduler);
const getMonotonicTime = performance.now.bind(performance);
const getWallTime = Date.now;
// A page may reuse these global names.
const [stringifyJson, parseUrl, NativeRequest] = [JSON.stringify, URL.parse, Request];
const nativeQueueMicrotask = queueMicrotask.bind(globalThis);
const realmCreatedAt = getWallTime();

/** @type {Cause | undefined} Undefined in a task whose origin is not tracked. */
let activeCause;
/** @type {Set<number>} The ids of the pending timers that a step waits for. */
const reactionTimers = new Set();
/** @type {Set<number>} The ids of the pending timers that follow from an input event. */
const inputTimers = new Set();

/** @returns {Cause} */
const getCause = () => activeCause ?? { startedAt: getWallTime(), isInput: false, timerDepth: 0 };

/**
 * Sets `activeCause` for the rest of this task, including its promise reactions.
 * @param {Cause} cause
 */
function enterCause(cause) {
  if (!activeCause) postTask(() => (activeCause = undefined), { priority: "user-blocking" });
  activeCause = cause;
}

/**
 * @template T
 * @param {Promise<T>} promise
 */
function propagateCause(promise) {
  const cause = getCause();
  return promise.finally(() => enterCause(cause));
}

/**
 * @param {Function} callback
 * @param {Cause} cause
 */
function bindCause(callback, cause) {
  return (/** @type {unknown[]} */ ...args) => {
    enterCause(cause);
    return Reflect.apply(callback, globalThis, args);
  };
}

/**
 * Replaces `owner[name]`, if it exists, with a proxy that calls `interceptor` and still looks native.
 * @param {any} owner
 * @param {string} name
 * @param {(original: Function, receiver: any, args: any[]) => unknown} interceptor
 */
function interceptMethod(owner, name, interceptor) {
  if (owner?.[name]) owner[name] = new Proxy(owner[name], { apply: interceptor });
}

/** @param {{ method: string, url: string } & Record<string, unknown>} request */
function reportRequest(request) {
  const [cause, pageUrl] = [getCause(), location.href];
  const send = () => Reflect.get(globalThis, "portholeReport")?.(stringifyJson({ ...request, ...cause, realmCreatedAt, pageUrl }));
  // The cause of an interval's tick is known only when its callback has returned.
  if (request.isSynchronous) send();
  else nativeQueueMicrotask(send);
}

/**
 * @param {unknown} method
 * @param {unknown} url
 * @param {unknown} body
 * @param {boolean} isSynchronous
 */
function reportHttpRequest(method, url, body, isSynchronous) {
  const absoluteUrl = parseUrl(String(url), globalThis.document?.baseURI ?? location.href);
  if (!absoluteUrl?.protocol.startsWith("http")) return;
  absoluteUrl.hash = "";
  const bodyLength = typeof body === "string" ? body.length : undefined;
  reportRequest({ method: String(method).toUpperCase(), url: absoluteUrl.href, bodyLength, isSynchronous });
}

const LISTENER_OPTIONS = { capture: true, passive: true };
/** @type {EventTarget | null} */
let inputTarget = null;

/** @param {EventTarget | null} target */
function enterInputCause(target) {
  inputTarget = target;
  enterCause({ startedAt: getWallTime(), isInput: true, timerDepth: 0 });
}

/**
 * Clears `isInput`, so that a field's save on blur is not attributed to the pager or search button that was clicked.
 * @param {Event} event
 */
function handleFieldExit({ target }) {
  if (activeCause?.isInput && inputTarget && target !== inputTarget) enterCause({ ...activeCause, isInput: false });
}

// The node dispatches this before it sets a field's value, which involves no input event.
addEventListener("porthole-action", () => enterInputCause(null));
for (const type of INPUT_EVENTS) addEventListener(type, (event) => event.isTrusted && enterInputCause(event.target), LISTENER_OPTIONS);
for (const type of ["change", "blur"]) addEventListener(type, (event) => event.isTrusted && handleFieldExit(event), LISTENER_OPTIONS);
for (const type of NON_INPUT_EVENTS) addEventListener(type, () => activeCause ?? enterCause(PERIODIC_CAUSE), LISTENER_OPTIONS);

interceptMethod(globalThis, "setTimeout", (_original, _receiver, [handler, delayMs = 0, ...args]) => {
  if (typeof handler !== "function") return nativeSetTimeout(handler, delayMs, ...args);
  const parentCause = getCause();
  const timerDepth = parentCause.timerDepth + 1;
  const isCaused = timerDepth <= MAX_TIMER_DEPTH && !(delayMs > MAX_CAUSED_DELAY_MS);
  const callback = bindCause(handler, { ...(isCaused ? parentCause : PERIODIC_CAUSE), timerDepth });
  const id = nativeSetTimeout(() => {
    reactionTimers.delete(id);
    inputTimers.delete(id);
    callback(...args);
  }, delayMs);
  if (isCaused && delayMs <= MAX_REACTION_MS) reactionTimers.add(id);
  if (isCaused && parentCause.isInput) inputTimers.add(id);
  return id;
});

/** @type {{ id: number, onCleared: () => void } | undefined} The interval whose callback is running. */
let runningInterval;

// Libraries build debounces and animations from an interval that clears itself. That last tick has its creator's cause.
interceptMethod(globalThis, "setInterval", (original, _receiver, [handler, delayMs = 0, ...args]) => {
  if (typeof handler !== "function") return original(handler, delayMs, ...args);
  const [parentCause, createdAt] = [getCause(), getMonotonicTime()];
  const timerDepth = parentCause.timerDepth + 1;
  const id = original(() => {
    const cause = { ...PERIODIC_CAUSE };
    const isCaused = timerDepth <= MAX_TIMER_DEPTH && getMonotonicTime() - createdAt <= MAX_CAUSED_DELAY_MS;
    runningInterval = { id, onCleared: () => Object.assign(cause, isCaused ? parentCause : PERIODIC_CAUSE, { timerDepth }) };
    reactionTimers.delete(id);
    try {
      bindCause(handler, cause)(...args);
    } finally {
      runningInterval = undefined;
    }
  }, delayMs);
  if (parentCause.isInput && timerDepth <= MAX_TIMER_DEPTH && delayMs <= MAX_REACTION_MS) reactionTimers.add(id);
  return id;
});

for (const name of ["clearTimeout", "clearInterval"]) {
  interceptMethod(globalThis, name, (original, _receiver, [id]) => {
    reactionTimers.delete(id);
    inputTimers.delete(id);
    if (runningInterval?.id === id) runningInterval?.onCleared();
    return original(id);
  });
}

for (const name of ["requestAnimationFrame", "requestIdleCallback"]) {
  interceptMethod(globalThis, name, (original, _receiver, [handler, ...args]) =>
    original(typeof handler === "function" ? bindCause(handler, getCause()) : handler, ...args),
  );
}

interceptMethod(globalThis, "fetch", (original, receiver, args) => {
  const [input, options] = args;
  const isRequest = input instanceof NativeRequest;
  // A service worker that forwards a page's request must not report it a second time.
  if (!isRequest || !("ServiceWorkerGlobalScope" in globalThis)) {
    reportHttpRequest(options?.method ?? (isRequest ? input.method : "GET"), isRequest ? input.url : input, options?.body, false);
  }
  return propagateCause(Reflect.apply(original, receiver, args));
});

/** @type {WeakMap<XMLHttpRequest, { method: unknown, url: unknown, isSynchronous: boolean, cause?: Cause }>} */
const xhrStates = new WeakMap();

/** @param {Event} event */
function restoreRequestCause({ target }) {
  const cause = xhrStates.get(/** @type {XMLHttpRequest} */ (target))?.cause;
  if (cause) enterCause(cause);
}

interceptMethod(globalThis.XMLHttpRequest?.prototype, "open", (original, request, args) => {
  xhrStates.set(request, { method: args[0], url: args[1], isSynchronous: args.length > 2 && !args[2] });
  return Reflect.apply(original, request, args);
});

interceptMethod(globalThis.XMLHttpRequest?.prototype, "send", (original, request, args) => {
  const requestState = xhrStates.get(request);
  if (requestState) {
    requestState.cause = getCause();
    request.addEventListener("readystatechange", restoreRequestCause, LISTENER_OPTIONS);
    reportHttpRequest(requestState.method, requestState.url, args[0], requestState.isSynchronous);
  }
  return Reflect.apply(original, request, args);
});
