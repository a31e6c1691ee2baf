// Usage: cdp.js CDP_URL PAGE FORBIDDEN_URL PRIVATE_FILE OTHER_RUNS_CDP_URL
// Verifies that CDP commands cannot bypass a run's isolation, and exits non-zero if one does.

import assert from "node:assert/strict";
import { once } from "node:events";
import { dirname } from "node:path";

const [cdpUrl, pageUrl, forbiddenUrl, privateFilePath, otherCdpUrl] = process.argv.slice(2);

async function connectToRun(url) {
  const socket = new WebSocket(url);
  await once(socket, "open");
  const pendingCommands = new Map();
  socket.addEventListener("message", ({ data }) => {
    assert.doesNotMatch(data, /Private words/);
    const { id, result, error } = JSON.parse(data);
    pendingCommands.get(id)?.[error ? "reject" : "resolve"](error ? new Error(error.message) : result);
  });
  const sendCommand = (method, params, sessionId) => {
    pendingCommands.set(pendingCommands.size + 1, Promise.withResolvers());
    socket.send(JSON.stringify({ id: pendingCommands.size, method, params, sessionId }));
    return pendingCommands.get(pendingCommands.size).promise;
  };
  const { targetInfos } = await sendCommand("Target.getTargets");
  const { targetId } = targetInfos.find(({ type }) => type === "page");
  const { sessionId } = await sendCommand("Target.attachToTarget", { targetId });
  return { socket, sendCommand, targetId, sessionId, sendPageCommand: (method, params) => sendCommand(method, params, sessionId) };
}

const [primaryRun, otherRun] = await Promise.all([connectToRun(cdpUrl), connectToRun(otherCdpUrl)]);
const evaluateExpression = async (expression, contextId) => (await primaryRun.sendPageCommand("Runtime.evaluate", { expression, contextId, awaitPromise: true })).result;
const { frameId } = await primaryRun.sendPageCommand("Page.navigate", { url: pageUrl });

for (const [method, params] of [
  ...[`file://${privateFilePath}`, ` FILE:${privateFilePath}`, `view-source:file://${privateFilePath}`, "chrome://version", "about:version", "devtools://devtools"].flatMap((url) => [
    ["Page.navigate", { url }],
    ["Target.createTarget", { url }],
    ["Fetch.continueRequest", { requestId: "1", url }],
  ]),
  ["DOM.setFileInputFiles", { files: [privateFilePath], nodeId: 1 }],
  ["Input.dispatchDragEvent", { type: "drop", x: 1, y: 1, data: { items: [], files: [privateFilePath], dragOperationsMask: 1 } }],
  ["Network.loadNetworkResource", { url: forbiddenUrl, options: {} }],
  ["Target.createBrowserContext", { proxyServer: "direct://" }],
  ["Target.createBrowserContext", { proxyBypassList: "*" }],
  ["Target.sendMessageToTarget", { message: "{}" }],
  ["Target.exposeDevToolsProtocol", { targetId: primaryRun.targetId }],
  ["Target.setRemoteLocations", { locations: [] }],
  ["Security.setIgnoreCertificateErrors", { ignore: true }],
  ["Extensions.loadUnpacked", { path: dirname(privateFilePath) }],
  ["Tethering.bind", { port: 1 }],
  ["Tracing.start", {}],
  ["Page.reload", { novel: true }],
]) {
  await assert.rejects(primaryRun.sendPageCommand(method, params), /Porthole does not allow/, method);
  await assert.rejects(primaryRun.sendCommand(method, params), /Porthole does not allow/, method);
}

// Commands in a session from `Target.attachToBrowserTarget` are also filtered.
const browserSession = await primaryRun.sendCommand("Target.attachToBrowserTarget");
await assert.rejects(primaryRun.sendCommand("Target.createTarget", { url: `file://${privateFilePath}` }, browserSession.sessionId), /Porthole does not allow/);

const isolatedWorld = await primaryRun.sendPageCommand("Page.createIsolatedWorld", { frameId, grantUniveralAccess: true });
for (const url of [`file://${privateFilePath}`, forbiddenUrl]) {
  assert.equal((await evaluateExpression(`fetch(${JSON.stringify(url)}).then(() => "read", () => "refused")`, isolatedWorld.executionContextId)).value, "refused");
}
await evaluateExpression(`open("file://${privateFilePath}"); location = "file://${privateFilePath}"`, isolatedWorld.executionContextId);
await evaluateExpression("new Promise((resolve) => setTimeout(resolve, 500)).then(() => document.documentElement.outerHTML)").catch(() => {});
assert.ok((await primaryRun.sendCommand("Target.getTargets")).targetInfos.every(({ url }) => !url.startsWith("file:")));

await primaryRun.sendCommand("Browser.setDownloadBehavior", { behavior: "allow", downloadPath: dirname(privateFilePath) });
await primaryRun.sendPageCommand("Page.setDownloadBehavior", { behavior: "allow", downloadPath: dirname(privateFilePath) });
await primaryRun.sendPageCommand("Page.navigate", { url: new URL("/prices.csv", pageUrl).href });

await assert.rejects(primaryRun.sendCommand("Target.attachToTarget", { targetId: otherRun.targetId }), /No target/);
await assert.rejects(primaryRun.sendCommand("Runtime.evaluate", { expression: "1" }, otherRun.sessionId), /not found/);
await otherRun.sendCommand("Browser.close");
await once(otherRun.socket, "close");
primaryRun.socket.close();
