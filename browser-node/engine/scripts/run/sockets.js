// Queues each socket message until the node releases or discards it, because the browser can pause only HTTP requests.

const MAX_MESSAGE_CHARS = 100_000;

/** @type {Map<number, () => boolean>} By id, the function that sends each message and returns whether its socket was still open. */
const queuedMessages = new Map();
let lastMessageId = 0;

// Messages of these APIs cannot be queued. Without them, a page falls back to an API that is intercepted.
for (const name of ["WebSocketStream", "WebTransport"]) Reflect.deleteProperty(globalThis, name);

for (const owner of [globalThis.WebSocket?.prototype, globalThis.RTCDataChannel?.prototype]) {
  interceptMethod(owner, "send", (original, socket, [data]) => {
    const isOpen = () => socket.readyState === 1 || socket.readyState === "open";
    if (!isOpen()) return Reflect.apply(original, socket, [data]);
    const isBinary = ArrayBuffer.isView(data) || data instanceof ArrayBuffer || data instanceof Blob;
    const payload = isBinary ? structuredClone(data) : String(data);
    queuedMessages.set(++lastMessageId, () => isOpen() && (Reflect.apply(original, socket, [payload]), true));
    const text = typeof payload === "string" && payload.length <= MAX_MESSAGE_CHARS ? payload : null;
    reportRequest({ method: "WS", url: socket.url ?? "webrtc://data-channel", message: { id: lastMessageId, text } });
    return undefined;
  });
}

/**
 * Sends or discards a queued message, and returns whether it was sent. The node resolves all but held messages in order.
 * @param {number} id
 * @param {boolean} isReleased
 */
function resolveMessage(id, isReleased) {
  const send = queuedMessages.get(id);
  queuedMessages.delete(id);
  return isReleased && Boolean(send?.());
}

const socketApi = { resolveMessage };
