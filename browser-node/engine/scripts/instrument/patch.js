// The files of this directory are concatenated into one function that runs before a page's own scripts, in every
// frame and worker. This file has the shared helpers.

// Captured at startup, because pages overwrite these globals.
const NativePromise = Promise;
const nativeSetTimeout = setTimeout.bind(globalThis);
const nativeClearTimeout = clearTimeout.bind(globalThis);
const getMonotonicTime = performance.now.bind(performance);
const postTask = scheduler.postTask.bind(scheduler);
const nativeAddEventListener = EventTarget.prototype.addEventListener;
const { apply: reflectApply, construct: reflectConstruct } = Reflect;

const isWindowRealm = typeof document === "object";

/**
 * Replaces `owner[name]` with a proxy that calls `interceptor` and still looks native.
 * @param {any} owner If `owner` or `owner[name]` is undefined in this realm, nothing is replaced.
 * @param {string} name
 * @param {(original: Function, receiver: any, args: any[]) => unknown} interceptor
 */
function interceptMethod(owner, name, interceptor) {
  if (typeof owner?.[name] === "function") owner[name] = new Proxy(owner[name], { apply: interceptor });
}

/**
 * Calls `onReturn` each time the method `owner[name]` returns.
 * @param {any} owner
 * @param {string} name
 * @param {(result: any, receiver: any, args: any[]) => void} onReturn
 */
function observeCalls(owner, name, onReturn) {
  interceptMethod(owner, name, (original, receiver, args) => {
    const result = reflectApply(original, receiver, args);
    onReturn(result, receiver, args);
    return result;
  });
}

/**
 * Calls `onGet` each time the accessor property `owner[name]` is read.
 * @param {object} owner
 * @param {string} name
 * @param {(value: any, receiver: any) => void} onGet
 */
function observeGetter(owner, name, onGet) {
  const descriptor = Object.getOwnPropertyDescriptor(owner, name);
  observeCalls(descriptor, "get", onGet);
  if (descriptor) Object.defineProperty(owner, name, descriptor);
}

/**
 * Calls `callback` as the browser would: an exception goes to `reportError` and does not propagate.
 * @param {Function} callback
 * @param {unknown} receiver
 * @param {unknown[]} args
 */
function runCallback(callback, receiver, args) {
  try {
    reflectApply(callback, receiver, args);
  } catch (error) {
    reportError(error);
  }
}

/**
 * Resolves to true once no other task is ready to run, or to false if the task queue is not empty within 50 ms of
 * load-adjusted time.
 * @returns {Promise<boolean>}
 */
function drainTasks() {
  return new NativePromise((resolve) => {
    const timeoutId = nativeSetTimeout(resolve, 50 / cpuShare, false);
    const handleIdle = () => {
      nativeClearTimeout(timeoutId);
      resolve(true);
    };
    postTask(handleIdle, { priority: "background" });
  });
}

// Console output is unused, and each message would be sent to the node over the CDP pipe.
for (const name of Object.keys(console)) {
  if (name !== "createTask" && name !== "context") interceptMethod(console, name, () => {});
}
