// Tracks asynchronous operations that run off the page's thread and send no request, which the node cannot observe.

/** At most the node's request timeout, since reading a body may wait on a request. */
const OPERATION_TIMEOUT_MS = 4000;
/** Applies to a service worker's installation if the page waits for it, but shows no sign of missing content. */
const SERVICE_WORKER_TIMEOUT_MS = 500;
/** `clients.claim()` can take effect just after the activation. */
const CLAIM_TIMEOUT_MS = 100;

/** @type {Set<{ startedAtMs: number, getTimeoutMs: () => number }>} Times are load-adjusted. */
const pendingOperations = new Set();
let messageCount = 0;
let startedWorkerCount = 0;
let hasSharedWorker = false;
let hasExpiredOperation = false;
let awaitsServiceWorker = false;

/** @returns {() => void} A function to call when the operation ends. */
function beginOperation(getTimeoutMs = () => OPERATION_TIMEOUT_MS) {
  const operation = { startedAtMs: getAdjustedTime(), getTimeoutMs };
  pendingOperations.add(operation);
  return () => void pendingOperations.delete(operation);
}

function hasPendingOperation() {
  for (const operation of pendingOperations) {
    const timeoutMs = operation.getTimeoutMs();
    if (getAdjustedTime() - operation.startedAtMs < timeoutMs) return true;
    hasExpiredOperation ||= timeoutMs === OPERATION_TIMEOUT_MS;
    pendingOperations.delete(operation);
  }
  return false;
}

/**
 * @param {EventTarget} target
 * @param {string[]} endEventTypes
 */
function trackUntilEvent(target, endEventTypes) {
  const endOperation = beginOperation();
  for (const type of endEventTypes) nativeAddEventListener.call(target, type, endOperation);
}

const nativePromiseThen = NativePromise.prototype.then;
/** @type {[object | undefined, string][]} */
const TRACKED_ASYNC_METHODS = [
  [Response.prototype, "arrayBuffer blob bytes formData json text"],
  [Blob.prototype, "arrayBuffer bytes text"],
  [WebAssembly, "compile compileStreaming instantiate instantiateStreaming"],
  [globalThis.SubtleCrypto?.prototype, "decrypt deriveBits deriveKey digest encrypt generateKey importKey sign verify"],
  [globalThis.CacheStorage?.prototype, "has keys match open"],
  [globalThis.Cache?.prototype, "keys match matchAll put"],
  [globalThis, "createImageBitmap"],
  [globalThis.ServiceWorkerContainer?.prototype, "register"],
];
for (const [owner, methodNames] of TRACKED_ASYNC_METHODS) {
  for (const name of methodNames.split(" ")) {
    observeCalls(owner, name, (promise) => {
      const endOperation = beginOperation();
      nativePromiseThen.call(promise, endOperation, endOperation);
    });
  }
}

/**
 * Waits for the activation of a service worker, if the page may depend on it. Others can take long to fill their caches.
 * @param {ServiceWorkerRegistration} registration
 */
function trackActivation(registration) {
  const worker = registration.installing ?? registration.waiting ?? registration.active;
  if (!worker || worker.state === "activated" || !isWindowRealm) return;
  const container = navigator.serviceWorker;
  const isAwaited = () => awaitsServiceWorker || Boolean(container.oncontrollerchange ?? container.onmessage ?? worker.onstatechange);
  const endOperation = beginOperation(() => {
    if (!isAwaited()) return 0;
    return hasLittleText() || hasEmptyContainer() || showsActivityIndicator() ? OPERATION_TIMEOUT_MS : SERVICE_WORKER_TIMEOUT_MS;
  });
  nativeAddEventListener.call(worker, "statechange", () => {
    if (worker.state !== "activated" && worker.state !== "redundant") return;
    endOperation();
    if (isAwaited()) beginOperation(() => CLAIM_TIMEOUT_MS);
  });
}

if (globalThis.ServiceWorkerContainer) {
  const { prototype } = ServiceWorkerContainer;
  observeCalls(prototype, "register", (promise) => nativePromiseThen.call(promise, trackActivation, () => {}));
  observeGetter(prototype, "ready", () => void (awaitsServiceWorker = true));
}

observeCalls(IDBFactory.prototype, "open", (request) => trackUntilEvent(request, ["success", "error", "blocked"]));
observeCalls(IDBDatabase.prototype, "transaction", (transaction) => trackUntilEvent(transaction, ["complete", "abort"]));
for (const name of ["readAsArrayBuffer", "readAsDataURL", "readAsText"]) {
  observeCalls(FileReader.prototype, name, (_result, reader) => trackUntilEvent(reader, ["loadend"]));
}

// The browser never reports the end of a request whose body is not read, so it would be mistaken for a long poll.
observeCalls(globalThis, "fetch", (promise) => {
  /** @param {Response} response */
  const drainUnusedBody = (response) => {
    if (response.bodyUsed || response.body?.locked) return;
    response.clone().body?.pipeTo(new WritableStream()).catch(() => {});
  };
  nativePromiseThen.call(promise, (response) => nativeSetTimeout(drainUnusedBody, 10, response), () => {});
});

// A message may start work in another frame or worker after that realm has reported that it is idle.
const countMessage = () => void messageCount++;
for (const owner of [globalThis.Worker, BroadcastChannel]) observeCalls(owner?.prototype, "postMessage", countMessage);
if (!isWindowRealm) observeCalls(globalThis, "postMessage", countMessage);
nativeAddEventListener.call(globalThis, "message", countMessage);

// The parent queues messages that are posted to a worker before it starts. The parent needs one tick to observe the
// start, and the worker a second tick to receive the messages.
let remainingStartupTicks = isWindowRealm ? 0 : 2;
function countStartupMessages() {
  if (remainingStartupTicks-- > 0) countMessage();
}

if (globalThis.Worker) {
  globalThis.Worker = new Proxy(Worker, {
    construct(NativeWorker, args, newTarget) {
      const worker = reflectConstruct(NativeWorker, args, newTarget);
      startedWorkerCount++;
      // An `error` event that is not an `ErrorEvent` means that the worker never started.
      nativeAddEventListener.call(worker, "error", (event) => void (startedWorkerCount -= event instanceof ErrorEvent ? 0 : 1));
      return worker;
    },
  });
}

// A shared worker belongs to no page, so it receives no ticks and its requests are not reported.
if (globalThis.SharedWorker) {
  globalThis.SharedWorker = new Proxy(SharedWorker, {
    construct(NativeWorker, args, newTarget) {
      hasSharedWorker = true;
      return reflectConstruct(NativeWorker, args, newTarget);
    },
  });
}
