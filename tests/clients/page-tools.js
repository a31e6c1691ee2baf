// Usage: page-tools.js modern|legacy WEBMCP_URL
// Waits for `notifications/tools/list_changed` with the official TypeScript SDK.

import assert from "node:assert/strict";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const [protocolGeneration, url] = process.argv.slice(2);
const toolListChange = Promise.withResolvers();
const listChanged = { tools: { onChanged: (_, tools) => tools?.some(({ name }) => name === "added") && toolListChange.resolve() } };
const client = new Client({ name: "test", version: "1" }, { listChanged, ...(protocolGeneration === "modern" && { versionNegotiation: { mode: "auto" } }) });
await client.connect(new StreamableHTTPClientTransport(new URL(url)));
assert.equal(client.getNegotiatedProtocolVersion(), protocolGeneration === "modern" ? "2026-07-28" : "2025-11-25");
assert.ok((await client.listTools()).tools.some(({ name }) => name === "toggle"));

// A legacy client opens its stream in the background, and may miss the first change.
const toggleTimer = setInterval(() => client.callTool({ name: "toggle" }).catch(() => {}), 1000);
await toolListChange.promise;
clearInterval(toggleTimer);
await client.close();
