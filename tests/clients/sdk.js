// Usage: sdk.js modern|legacy|v1 URL_OR_PROGRAM PAGE
// Drives Porthole with the official TypeScript SDK, and exits non-zero if an assertion fails.

import assert from "node:assert/strict";

const [sdkVariant, urlOrProgram, pageUrl] = process.argv.slice(2);
const isHttp = urlOrProgram.startsWith("http");
const modules =
  sdkVariant === "v1"
    ? ["sdk/client/index.js", "sdk/client/streamableHttp.js", "sdk/client/stdio.js"]
    : ["client", "client/stdio"];
const { Client, StreamableHTTPClientTransport, StdioClientTransport } = Object.assign(
  {},
  ...(await Promise.all(modules.map((name) => import(`@modelcontextprotocol/${name}`)))),
);

const requestInit = { headers: { Authorization: `Bearer ${process.env.PORTHOLE_TOKEN}` } };
const transport = isHttp
  ? new StreamableHTTPClientTransport(new URL(urlOrProgram), { requestInit })
  : new StdioClientTransport({ command: urlOrProgram, args: ["mcp"], env: process.env });
const client = new Client({ name: "test", version: "1" }, sdkVariant === "modern" ? { versionNegotiation: { mode: "auto" } } : {});
await client.connect(transport);
if (sdkVariant !== "v1") assert.equal(client.getNegotiatedProtocolVersion(), sdkVariant === "modern" ? "2026-07-28" : "2025-11-25");

const callTool = (name, args, options) =>
  sdkVariant === "v1"
    ? client.callTool({ name, arguments: args }, undefined, options)
    : client.callTool({ name, arguments: args }, options);

const { tools } = await client.listTools();
assert.ok(tools.length >= 5 && tools.every((tool) => tool.title) && tools.slice(0, 5).every((tool) => tool.annotations.readOnlyHint));

const progressMessages = [];
const readResult = await callTool("read_page", { url: pageUrl }, { onprogress: ({ message }) => progressMessages.push(message) });
assert.match(readResult.content[0].text, /Rendered late/);
assert.ok(progressMessages.includes("Opening the page"), progressMessages.join());

assert.equal((await callTool("read_page", { url: "ftp://a.example" })).isError, true);
await assert.rejects(callTool("no_such_tool", {}), /Unknown tool/);

const abortController = new AbortController();
const pendingCall = callTool("export", { url: new URL("/never", pageUrl).href, timeout: 120_000 }, { signal: abortController.signal });
await fetch(new URL("/arrived", pageUrl));
abortController.abort();
await assert.rejects(pendingCall);
// Over HTTP, `legacy` and `v1` clients keep a cancelled call's stream open, and the server cancels only when it closes.
if (isHttp && sdkVariant !== "modern") await client.close();
await fetch(new URL("/left", pageUrl));
await client.close();
