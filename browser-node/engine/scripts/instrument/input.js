// Triggers scripts that wait for the user's first input. The events press no button and type no text, and a navigation
// that their listeners start is cancelled.

/** The sequence of a mouse that enters the page. Some loaders ignore the first `mousemove`. */
const MOVEMENT_EVENT_TYPES = ["pointerover", "mouseover", "pointermove", "mousemove", "mousemove"];
/** Dispatched only to a listener that waits for any first input, and that mouse movement does not reach. */
const FALLBACK_EVENT_TYPES = ["wheel", "touchmove", "touchstart", "keydown", "scroll"];
const INPUT_EVENT_TYPES = new Set([...MOVEMENT_EVENT_TYPES, ...FALLBACK_EVENT_TYPES]);
/** A script that one round loads may wait for input too. */
const MAX_INPUT_ROUNDS = 3;
const MAX_INPUT_LISTENERS = 200;

/** @type {{ type: string, listener: unknown, isOnce: boolean }[]} The page-wide listeners added since the last round. */
let inputListeners = [];
let inputRoundCount = 0;
/** @type {Event | null} The last movement event, if Chromium sent it. Its `eventPhase` tells whether it is being dispatched. */
let nativeMouseEvent = null;

/**
 * @param {unknown} target
 * @param {string} type
 * @param {unknown} listener
 * @param {any} options
 */
function recordInputListener(target, type, listener, options) {
  if (!INPUT_EVENT_TYPES.has(type) || inputListeners.length >= MAX_INPUT_LISTENERS) return;
  if ([globalThis, document, document.documentElement, document.body].includes(/** @type {any} */ (target ?? globalThis))) {
    inputListeners.push({ type, listener, isOnce: Boolean(options?.once) });
    const { navigation } = /** @type {any} */ (globalThis);
    if (navigation instanceof EventTarget) nativeAddEventListener.call(navigation, "navigate", cancelInputNavigation);
  }
}

/** @param {string} type */
function createInputEvent(type) {
  const init = { bubbles: true, composed: true, view: window, clientX: innerWidth / 2, clientY: innerHeight / 2 };
  if (type === "keydown") return new KeyboardEvent(type, { ...init, key: "Unidentified" });
  if (type === "wheel") return new WheelEvent(type, init);
  if (type.startsWith("pointer")) return new PointerEvent(type, { ...init, pointerType: "mouse" });
  if (type.startsWith("touch")) return new TouchEvent(type, init);
  return type.startsWith("mouse") ? new MouseEvent(type, init) : new Event(type, init);
}

/** Returns the event types to dispatch for `inputListeners`. */
function selectInputEventTypes() {
  // Listeners are compared by source text, since a loop creates one closure for each event type.
  const listenersBySource = Map.groupBy(inputListeners, ({ listener }) =>
    typeof listener === "function" ? Function.prototype.toString.call(listener) : listener,
  );
  const fallbackTypes = new Set();
  for (const listeners of listenersBySource.values()) {
    const types = new Set(listeners.map(({ type }) => type));
    const waitsForAnyInput = listeners.some(({ isOnce }) => isOnce) || (types.has("keydown") && types.size > 1);
    if (waitsForAnyInput && !MOVEMENT_EVENT_TYPES.some((type) => types.has(type))) {
      fallbackTypes.add(FALLBACK_EVENT_TYPES.find((type) => types.has(type)));
    }
  }
  return [...MOVEMENT_EVENT_TYPES.filter((type) => inputListeners.some((listener) => listener.type === type)), ...fallbackTypes];
}

/** @param {Event} event */
function cancelInputNavigation(event) {
  if (isHandlingSyntheticInput || (nativeMouseEvent?.eventPhase ?? Event.NONE) !== Event.NONE) event.preventDefault();
}

if (isWindowRealm) {
  for (const type of MOVEMENT_EVENT_TYPES) {
    nativeAddEventListener.call(globalThis, type, (event) => void (nativeMouseEvent = event.isTrusted ? event : null), true);
  }
}

/** Resolves to whether any event was dispatched. */
async function dispatchFirstInput() {
  if (inputRoundCount >= MAX_INPUT_ROUNDS || !document.body) return false;
  if (inputRoundCount === 0) {
    for (const target of /** @type {any[]} */ ([globalThis, document, document.body])) {
      for (const type of MOVEMENT_EVENT_TYPES) if (target[`on${type}`]) recordInputListener(target, type, target[`on${type}`], false);
    }
  }
  const types = selectInputEventTypes();
  inputListeners = [];
  if (types.length === 0) return false;
  inputRoundCount++;
  await runAsSyntheticInput(() => {
    for (const type of types) document.body?.dispatchEvent(createInputEvent(type));
  });
  return true;
}
