// Detects when a page of a gated run has finished reacting to an action.

/** A response body that takes longer is treated as a long poll. */
const BODY_TIMEOUT_MS = 5000;
const BUSY_THRESHOLD_MS = 50;
const SCROLL_TIMEOUT_MS = 300;
const MIN_IDLE_MS = 30;

// The browser does not report whether a script is waiting for a body, and a step must wait for a late one.
/** @type {Set<{ startedAt: number }>} */
const pendingBodies = new Set();
for (const name of ["arrayBuffer", "blob", "bytes", "formData", "json", "text"]) {
  interceptMethod(Response.prototype, name, (original, response, args) => {
    const body = { startedAt: getMonotonicTime() };
    pendingBodies.add(body);
    return propagateCause(Reflect.apply(original, response, args).finally(() => pendingBodies.delete(body)));
  });
}

/** Resolves once no other task is ready to run. A framework that renders in time slices keeps one ready until it is done. */
const waitForEmptyTaskQueue = () => postTask(() => {}, { priority: "background", delay: 5 });
/** @param {number} durationMs */
const sleepMs = (durationMs) => new Promise((resolve) => nativeSetTimeout(resolve, durationMs));

/**
 * Resolves to true once the DOM has not changed for `MIN_IDLE_MS` and no short timer or body is pending, or to false after `timeoutMs`.
 * @param {number} timeoutMs
 */
async function waitForDomIdle(timeoutMs) {
  const calledAt = getMonotonicTime();
  let [startedAt, changedAt] = [calledAt, calledAt];
  const observer = new MutationObserver(() => (changedAt = getMonotonicTime()));
  observer.observe(document, { subtree: true, childList: true, characterData: true });
  while (getMonotonicTime() - startedAt < timeoutMs && (reactionTimers.size > 0 || getMonotonicTime() - changedAt < MIN_IDLE_MS)) {
    if (await Promise.race([waitForEmptyTaskQueue().then(() => false), sleepMs(BUSY_THRESHOLD_MS).then(() => true)])) changedAt = getMonotonicTime();
    const hasPendingBody = [...pendingBodies].some(({ startedAt: since }) => getMonotonicTime() - Math.min(since, calledAt) < BODY_TIMEOUT_MS);
    if (hasPendingBody) startedAt = changedAt = getMonotonicTime();
  }
  observer.disconnect();
  return getMonotonicTime() - startedAt < timeoutMs;
}

/** Resolves once the timers that follow from an input event have run, such as that of an "Undo" message. */
async function waitForInputTimers() {
  const deadline = getMonotonicTime() + MAX_CAUSED_DELAY_MS;
  while (inputTimers.size > 0 && getMonotonicTime() < deadline) await sleepMs(BUSY_THRESHOLD_MS);
}

/** Resolves to whether the next wheel event moves the page and leaves its text unchanged. */
async function isNextScrollPassive() {
  const textBefore = document.body?.innerText;
  const scrollEndPromise = new Promise((resolve) => addEventListener("scrollend", resolve, { capture: true, once: true }));
  const hasMoved = Boolean(await Promise.race([scrollEndPromise, sleepMs(SCROLL_TIMEOUT_MS)]));
  await waitForDomIdle(MAX_REACTION_MS);
  return hasMoved && document.body?.innerText === textBefore;
}

const idleApi = { waitForDomIdle, waitForInputTimers, isNextScrollPassive };
