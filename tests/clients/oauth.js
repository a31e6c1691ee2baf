// Usage: oauth.js CONNECTOR_URL REDIRECT_URL PAGE
// Starts the official client without a token, authorizes it as the owner in Chromium, calls a tool and refreshes the token.

import assert from "node:assert/strict";

import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";

import { PASSWORD, assertPageContains, browser, clickAndNavigate, createIsolatedPage, submitForm } from "./browser.js";

const [connectorUrl, redirectUrl, url] = process.argv.slice(2);

for (const options of [{ versionNegotiation: { mode: "auto" } }, {}]) {
  const authState = {};
  const authProvider = {
    redirectUrl,
    clientMetadata: { client_name: "Stock client", redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
    clientInformation: () => authState.client,
    saveClientInformation: (client) => void (authState.client = client),
    tokens: () => authState.tokens,
    saveTokens: (tokens) => void (authState.tokens = tokens),
    codeVerifier: () => authState.verifier,
    saveCodeVerifier: (verifier) => void (authState.verifier = verifier),
    discoveryState: () => authState.discovery,
    saveDiscoveryState: (discovery) => void (authState.discovery = discovery),
    redirectToAuthorization: (authorizationUrl) => void (authState.authorizationUrl = authorizationUrl),
  };
  const createTransport = () => new StreamableHTTPClientTransport(new URL(connectorUrl), { authProvider });
  const createClient = () => new Client({ name: "test", version: "1" }, options);

  const unauthorizedTransport = createTransport();
  await assert.rejects(createClient().connect(unauthorizedTransport), (error) => [error, error.cause, error.data?.cause].some((cause) => cause instanceof UnauthorizedError));
  const page = await createIsolatedPage();
  await page.goto(authState.authorizationUrl.href);
  await submitForm(page, { email: "owner@example.com", password: PASSWORD }, "Sign in");
  await assertPageContains(page, "Let Stock client use Porthole?");
  await clickAndNavigate(page, "Allow");
  await unauthorizedTransport.finishAuth(new URL(page.url()).searchParams);

  const client = createClient();
  await client.connect(createTransport());
  const readPage = async () => (await client.callTool({ name: "read_page", arguments: { url } })).content[0].text;
  assert.match(await readPage(), /Signed in and read/);

  const initialTokens = authState.tokens;
  authState.tokens = { ...initialTokens, access_token: "expired" };
  assert.match(await readPage(), /Signed in and read/);
  assert.notEqual(authState.tokens.refresh_token, initialTokens.refresh_token);
  await client.close();
}
await browser.close();
