// Usage: PORTHOLE_URL=http://127.0.0.1:8931 PORTHOLE_TOKEN=… node webmcp.js PAGE [TOOL] [ARGUMENTS]
// Opens a page in a runtime, lists the tools that it declares, and calls one. Needs @modelcontextprotocol/sdk.

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [pageUrl, toolName = "search_catalog", toolArguments = '{"query": "camera"}'] = process.argv.slice(2);

/**
 * @param {string} path
 * @param {object} [body]
 */
async function postJson(path, body = {}) {
  const response = await fetch(`${process.env.PORTHOLE_URL ?? "http://127.0.0.1:8931"}/api/v1${path}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${process.env.PORTHOLE_TOKEN}` },
    body: JSON.stringify(body),
  });
  const responseBody = await response.json();
  if (!response.ok) throw new Error(`${responseBody.code}: ${responseBody.error}`);
  return responseBody;
}

const runtime = await postJson("/runtimes", { type: "browser", name: "shopping-agent" });
const client = new Client({ name: "shopping-agent", version: "1.0.0" });
try {
  const { webMcpUrl } = runtime.connection;
  if (!webMcpUrl) throw new Error("This node's browser has no WebMCP");

  await postJson(`/runtimes/${runtime.id}/pages`, { url: pageUrl });
  await client.connect(new StreamableHTTPClientTransport(new URL(webMcpUrl)));

  const { tools } = await client.listTools();
  console.log("Page tools:", tools.map((tool) => tool.name).join(", "));
  if (!tools.some((tool) => tool.name === toolName)) throw new Error(`The page does not declare ${toolName}`);

  const result = await client.callTool({ name: toolName, arguments: JSON.parse(toolArguments) });
  console.log(result.content[0].text);
} finally {
  await client.close();
  await postJson(`/runtimes/${runtime.id}/stop`);
}
