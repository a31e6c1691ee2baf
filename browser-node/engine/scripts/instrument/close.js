// Ends a document's activity before the node reuses its tab.

const nativeDocumentOpen = globalThis.Document?.prototype.open;
const nativeStorageClear = globalThis.Storage?.prototype.clear;
const nativeGetSessionStorage = Object.getOwnPropertyDescriptor(globalThis, "sessionStorage")?.get;
let hasRegisteredServiceWorker = false;

observeCalls(globalThis.ServiceWorkerContainer?.prototype, "register", () => void (hasRegisteredServiceWorker = true));

/** Returns false if the document may not use storage, as in a sandboxed frame. */
function clearSessionStorage() {
  try {
    reflectApply(nativeStorageClear, reflectApply(/** @type {Function} */ (nativeGetSessionStorage), globalThis, []), []);
    return true;
  } catch (error) {
    if (error instanceof DOMException && error.name === "SecurityError") return false;
    throw error;
  }
}

/** The node has disabled scripts, but the browser enables them again in a document that it is about to unload. */
function closeDocument() {
  activeTimers.clear();
  // This removes every event listener, including those for `pagehide` and `unload`.
  reflectApply(nativeDocumentOpen, document, []);
  return { hasStorage: clearSessionStorage(), hasPersistentWorker: hasRegisteredServiceWorker || hasSharedWorker };
}
