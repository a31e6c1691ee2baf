// The benchmark's peer: a Worker on the official server SDK that serves the same tools behind a JWT check.
// The signing key, tool schemas and handler are created once and cached.

import { McpServer, createMcpHandler, fromJsonSchema } from "@modelcontextprotocol/server";
import { SignJWT, jwtVerify } from "jose";

const JWT_CLAIMS = { issuer: "peer", audience: "peer" };
let signingKey;
let handler;

function createToolHandler(tools) {
  const toolConfigs = tools.map(({ name, inputSchema, ...rest }) => [name, { ...rest, inputSchema: fromJsonSchema(inputSchema) }]);
  return createMcpHandler(() => {
    const server = new McpServer({ name: "peer", version: "1" });
    for (const [name, config] of toolConfigs) server.registerTool(name, config, () => ({ content: [] }));
    return server;
  });
}

export class Store {
  fetch = () => Response.error();
}

export default {
  async fetch(request, env) {
    const encodeSecret = () => new TextEncoder().encode(env.PORTHOLE_MASTER_KEY);
    signingKey ??= await crypto.subtle.importKey("raw", encodeSecret(), { name: "HMAC", hash: "SHA-256" }, false, ["sign", "verify"]);
    handler ??= createToolHandler(JSON.parse(env.TOOLS));
    if (request.method === "GET") {
      const token = new SignJWT({ iss: JWT_CLAIMS.issuer, aud: JWT_CLAIMS.audience }).setExpirationTime("1h");
      return new Response(await token.setProtectedHeader({ alg: "HS256" }).sign(signingKey));
    }
    const isValid = await jwtVerify(request.headers.get("authorization")?.slice(7), signingKey, JWT_CLAIMS).then(Boolean, () => false);
    return isValid ? handler.fetch(request) : new Response(null, { status: 401 });
  },
};
