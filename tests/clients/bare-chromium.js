// Usage: bare-chromium.js CHROME
// The benchmark's baseline, as an MCP server over stdio: navigates a pre-opened tab, waits for `load` and returns `innerText`.
// The `reset` tool disposes of the browser context and creates a new one.

import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";

import { McpServer, fromJsonSchema } from "@modelcontextprotocol/server";
import { StdioServerTransport } from "@modelcontextprotocol/server/stdio";

const chromeFlags = ["--headless", "--remote-debugging-pipe", "--site-per-process", "--disable-gpu", "--window-size=1280,800", "--user-data-dir=bare"];
const chrome = spawn(process.argv[2], [...chromeFlags, "--disable-features=SpareRendererForSitePerProcess"], {
  stdio: ["ignore", "ignore", "ignore", "pipe", "pipe"],
});
const cdpEvents = new EventEmitter();
let [partialMessage, lastCommandId, context, sessionId] = ["", 0];
chrome.stdio[4].setEncoding("utf8").on("data", (chunk) => {
  const messages = chunk.split("\0");
  messages[0] = partialMessage + messages[0];
  partialMessage = messages.pop();
  for (const { id, method, result } of messages.map((message) => JSON.parse(message))) cdpEvents.emit(method ?? id, result);
});

async function sendCommand(method, params = {}) {
  const id = ++lastCommandId;
  chrome.stdio[3].write(`${JSON.stringify({ id, method, params, sessionId: method.startsWith("Target") ? undefined : sessionId })}\0`);
  return (await once(cdpEvents, id))[0];
}

async function resetContext() {
  if (context) await sendCommand("Target.disposeBrowserContext", context);
  context = await sendCommand("Target.createBrowserContext");
  const target = await sendCommand("Target.createTarget", { url: "about:blank", ...context });
  ({ sessionId } = await sendCommand("Target.attachToTarget", { ...target, flatten: true }));
  await sendCommand("Page.enable");
  return { content: [] };
}

async function readPage({ url }) {
  await Promise.all([once(cdpEvents, "Page.loadEventFired"), sendCommand("Page.navigate", { url })]);
  const { result } = await sendCommand("Runtime.evaluate", { expression: "document.body.innerText" });
  return { content: [{ type: "text", text: result.value }] };
}

await resetContext();
const server = new McpServer({ name: "bare", version: "1" });
server.registerTool("read", { inputSchema: fromJsonSchema({ type: "object" }) }, readPage);
server.registerTool("reset", {}, resetContext);
await server.connect(new StdioServerTransport());
process.stdin.on("end", () => chrome.stdio[3].destroy());
