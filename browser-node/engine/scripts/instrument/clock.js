// Implements the page's timers on a virtual clock that runs in real time and can also be advanced.
// The clock is never paused, so sockets, navigations and busy-waits behave as in any browser.
// On a busy node, timers fire late in proportion, so that they keep their order relative to the page's other work.

/**
 * @typedef {object} Timer
 * @property {number} id
 * @property {number} dueAtMs
 * @property {number} delayMs
 * @property {boolean} isInterval
 * @property {boolean} isFromSyntheticInput
 * @property {() => void} callback
 */

const FRAME_INTERVAL_MS = 16;
/** A delay under `MAX_LOOP_DELAY_MS` that has fired `MIN_LOOP_FIRE_COUNT` times indicates an animation or a busy loop. */
const [MAX_LOOP_DELAY_MS, MIN_LOOP_FIRE_COUNT] = [50, 10];

/** Until its first tick, a realm assumes the lowest CPU share, once `FIRST_TICK_DELAY_MS` have passed. */
const [MIN_CPU_SHARE, FIRST_TICK_DELAY_MS] = [0.125, 300];
/** A frame that takes longer than `SLOW_FRAME_MS` is slow. Preemption also makes single frames slow, but not a series. */
const [SLOW_FRAME_MS, MIN_SLOW_FRAME_COUNT, MIN_SLOW_SERIES_MS] = [2, 4, 24];

const realmStartedAtMs = getMonotonicTime();
let cpuShare = MIN_CPU_SHARE;
let cpuShareSetAtMs = realmStartedAtMs + FIRST_TICK_DELAY_MS;
/** @type {number | null} The time lost to load until `cpuShareSetAtMs`, or `null` before the first tick. */
let lostTimeMs = null;
let isHandlingSyntheticInput = false;
let clockOffsetMs = 0;
let lastTimerId = 0;
/** @type {Timer[]} Sorted by `dueAtMs`, descending. A cleared timer is removed only when it is the last element. */
const timerQueue = [];
/** @type {Map<number, Timer>} */
const activeTimers = new Map();
/** @type {Map<number, number>} */
const fireCountsByDelay = new Map();
/** @type {number | undefined} */
let nativeTimerId;

const getPageTime = () => getMonotonicTime() + clockOffsetMs;

/** Returns the real time minus the time lost to the node's load. */
function getAdjustedTime(nowMs = getMonotonicTime()) {
  return nowMs - (lostTimeMs ?? 0) - Math.max(nowMs - cpuShareSetAtMs, 0) * (1 - cpuShare);
}

const getTimerTime = () => getAdjustedTime() + clockOffsetMs;

/** @param {number} share The fraction of a core that a runnable thread gets. */
function setCpuShare(share) {
  const nowMs = getMonotonicTime();
  const isFirstTick = lostTimeMs === null;
  lostTimeMs = Math.min(nowMs - getAdjustedTime(nowMs), isFirstTick ? (nowMs - realmStartedAtMs) * (1 - share) : Infinity);
  [cpuShare, cpuShareSetAtMs] = [share, nowMs];
  if (isFirstTick) scheduleNativeTimer();
}

/** No user is present, so a trusted mouse event is synthetic too: Chromium sends some after layout. */
const isInSyntheticInput = () =>
  isHandlingSyntheticInput || (isWindowRealm && globalThis.event instanceof MouseEvent && globalThis.event.isTrusted);

/**
 * Sets `isHandlingSyntheticInput` during `callback` and the microtasks that it queues directly.
 * @param {() => void} callback
 */
async function runAsSyntheticInput(callback) {
  isHandlingSyntheticInput = true;
  try {
    callback();
    await undefined;
  } finally {
    isHandlingSyntheticInput = false;
  }
}

/** @returns {Timer | undefined} */
function peekNextTimer() {
  while (timerQueue.length > 0 && !activeTimers.has(timerQueue[timerQueue.length - 1].id)) timerQueue.pop();
  return timerQueue[timerQueue.length - 1];
}

/** @param {Timer} timer */
function enqueueTimer(timer) {
  let [low, high] = [0, timerQueue.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (timerQueue[middle].dueAtMs > timer.dueAtMs) low = middle + 1;
    else high = middle;
  }
  timerQueue.splice(low, 0, timer);
  activeTimers.set(timer.id, timer);
}

/** Schedules one native timer for the earliest entry of `timerQueue`. */
function scheduleNativeTimer() {
  nativeClearTimeout(nativeTimerId);
  const remainingMs = (peekNextTimer()?.dueAtMs ?? Infinity) - getTimerTime();
  if (remainingMs <= 0) postTask(fireDueTimer);
  else if (remainingMs < Infinity) nativeTimerId = nativeSetTimeout(fireDueTimer, Math.ceil(remainingMs));
}

function fireDueTimer() {
  const timer = peekNextTimer();
  const isDue = timer !== undefined && timer.dueAtMs <= getTimerTime();
  if (isDue) {
    timerQueue.pop();
    if (timer.isInterval) enqueueTimer({ ...timer, dueAtMs: getTimerTime() + timer.delayMs });
    else activeTimers.delete(timer.id);
    fireCountsByDelay.set(timer.delayMs, (fireCountsByDelay.get(timer.delayMs) ?? 0) + 1);
  }
  // Schedule first: the node may terminate `timer.callback`, which then never returns.
  scheduleNativeTimer();
  if (isDue && timer.isFromSyntheticInput) runAsSyntheticInput(timer.callback);
  else if (isDue) timer.callback();
}

/**
 * @param {() => void} callback
 * @param {number} delayMs
 * @returns {number}
 */
function addTimer(callback, delayMs, isInterval = false) {
  // All animation frame callbacks share one timer, whichever of them created it.
  const isFromSyntheticInput = isInSyntheticInput() && callback !== runFrameCallbacks;
  // `delayMs` is at least 1, so that a chain of zero-delay timers still advances the clock.
  const timer = { id: ++lastTimerId, delayMs: Math.max(delayMs | 0, 1), dueAtMs: 0, isInterval, isFromSyntheticInput, callback };
  timer.dueAtMs = getTimerTime() + timer.delayMs;
  enqueueTimer(timer);
  if (peekNextTimer() === timer) scheduleNativeTimer();
  return timer.id;
}

/**
 * Advances the clock by `durationMs`. Timers that become due fire in order, each in a separate task.
 * @param {number} durationMs
 */
async function advanceClock(durationMs) {
  const endMs = getTimerTime() + durationMs;
  for (let timer = peekNextTimer(); timer && timer.dueAtMs <= endMs; timer = peekNextTimer()) {
    clockOffsetMs += Math.max(timer.dueAtMs - getTimerTime() + 0.01, 0);
    postTask(fireDueTimer);
    await drainTasks();
  }
  clockOffsetMs += Math.max(endMs - getTimerTime(), 0);
  scheduleNativeTimer();
}

/**
 * Adds `durationMs` to the clock in one step, as after a system suspend: each overdue timer then fires once.
 * @param {number} durationMs
 */
function jumpClock(durationMs) {
  clockOffsetMs += durationMs;
}

/**
 * Returns the milliseconds until the earliest timer that satisfies `predicate`, or `null` if none does.
 * @param {(timer: Timer) => boolean} predicate
 * @returns {number | null}
 */
function getMsUntilTimer(predicate) {
  const timer = timerQueue.findLast((candidate) => activeTimers.has(candidate.id) && predicate(candidate));
  return timer ? Math.max(timer.dueAtMs - getTimerTime(), 0) : null;
}

/**
 * Whether `timer` is neither an animation frame nor an iteration of a busy loop.
 * @param {Timer} timer
 */
const isSparseTimer = (timer) =>
  (timer.delayMs >= MAX_LOOP_DELAY_MS && timer.callback !== runFrameCallbacks) || (fireCountsByDelay.get(timer.delayMs) ?? 0) < MIN_LOOP_FIRE_COUNT;

for (const name of ["setTimeout", "setInterval"]) {
  interceptMethod(globalThis, name, (_original, _receiver, [handler, delayMs, ...args]) => {
    const callback = () => (typeof handler === "function" ? runCallback(handler, globalThis, args) : nativeSetTimeout(handler));
    return addTimer(callback, delayMs, name === "setInterval");
  });
}
for (const name of ["clearTimeout", "clearInterval", "cancelIdleCallback"]) {
  interceptMethod(globalThis, name, (_original, _receiver, [id]) => void activeTimers.delete(Number(id)));
}
interceptMethod(globalThis, "requestIdleCallback", (_original, _receiver, [callback]) =>
  addTimer(() => {
    const deadlineMs = getMonotonicTime() + 50;
    runCallback(callback, globalThis, [{ didTimeout: false, timeRemaining: () => Math.max(deadlineMs - getMonotonicTime(), 0) }]);
  }, 1),
);
interceptMethod(Scheduler.prototype, "postTask", (original, receiver, args) => {
  const [task, options] = args;
  if (!(options?.delay > 0)) return reflectApply(original, receiver, args);
  const delayPromise = new NativePromise((resolve) => addTimer(() => resolve(undefined), options.delay));
  return delayPromise.then(() => reflectApply(original, receiver, [task, { ...options, delay: 0 }]));
});

/** @type {Map<number, FrameRequestCallback>} */
const frameCallbacks = new Map();
const nativeRequestAnimationFrame = globalThis.requestAnimationFrame?.bind(globalThis);
let isFrameScheduled = false;
/** The current series of slow frames. */
let slowFrames = { count: 0, minDurationMs: Infinity };

function runFrameCallbacks() {
  isFrameScheduled = false;
  const [startedAtMs, timestamp, lastId] = [getMonotonicTime(), getPageTime(), lastTimerId];
  for (const [id, callback] of frameCallbacks) {
    if (id > lastId) break;
    frameCallbacks.delete(id);
    runCallback(callback, globalThis, [timestamp]);
  }
  const durationMs = getMonotonicTime() - startedAtMs;
  slowFrames =
    durationMs > SLOW_FRAME_MS
      ? { count: slowFrames.count + 1, minDurationMs: Math.min(slowFrames.minDurationMs, durationMs) }
      : { count: 0, minDurationMs: Infinity };
}

interceptMethod(globalThis, "requestAnimationFrame", (_original, _receiver, [callback]) => {
  // If every frame is slow, lower the frame rate, as on a slow machine, so that advancing the clock stays cheap.
  const isExpensive = slowFrames.count >= MIN_SLOW_FRAME_COUNT && slowFrames.count * slowFrames.minDurationMs >= MIN_SLOW_SERIES_MS;
  if (!isFrameScheduled) addTimer(runFrameCallbacks, isExpensive ? 15 * FRAME_INTERVAL_MS : FRAME_INTERVAL_MS);
  isFrameScheduled = true;
  frameCallbacks.set(++lastTimerId, callback);
  return lastTimerId;
});
interceptMethod(globalThis, "cancelAnimationFrame", (_original, _receiver, [id]) => void frameCallbacks.delete(id));

const nativeDateNow = Date.now;
const getPageEpochMs = () => nativeDateNow() + Math.floor(clockOffsetMs);
interceptMethod(Performance.prototype, "now", getPageTime);
interceptMethod(Date, "now", getPageEpochMs);
globalThis.Date = Date.prototype.constructor = new Proxy(Date, {
  apply: (NativeDate) => String(new NativeDate(getPageEpochMs())),
  construct: (NativeDate, args, newTarget) => reflectConstruct(NativeDate, args.length > 0 ? args : [getPageEpochMs()], newTarget),
});
