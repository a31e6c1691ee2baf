// Usage: openid.js PORT CLAIM_LINK CLIENT_SECRET
// Starts a third-party OpenID provider on `PORT`, and signs in to Porthole through it in Chromium.

import { once } from "node:events";

import { Provider } from "oidc-provider";

import { PASSWORD, assertPageContains, browser, clickAndNavigate, createIsolatedPage, getSnippetText, submitForm } from "./browser.js";

const [port, claimLink, clientSecret] = process.argv.slice(2);
const { origin } = new URL(claimLink);
const provider = new Provider(`http://localhost:${port}`, {
  clients: [{ client_id: "porthole", client_secret: clientSecret, redirect_uris: [`${origin}/oidc/callback`] }],
  claims: { email: ["email"] },
  pkce: { required: () => true },
  findAccount: (_context, sub) => ({ accountId: sub, claims: () => ({ sub, email: `${sub}@Example.com` }) }),
});
const server = provider.listen(port, "127.0.0.1");
await once(server, "listening");

async function authenticateWithProvider(page, buttonLabel, login) {
  await clickAndNavigate(page, buttonLabel);
  await submitForm(page, { login, password: "any" }, "Sign-in");
  await clickAndNavigate(page, "Continue");
}

async function signInFromNewPage(url, login) {
  const page = await createIsolatedPage();
  await page.goto(url);
  await authenticateWithProvider(page, "with localhost", login);
  return page;
}

const ownerPage = await createIsolatedPage();
await ownerPage.goto(claimLink);
await submitForm(ownerPage, { email: "owner@example.com", password: PASSWORD }, "Continue");

// A matching email does not link an identity to an account, and sign-up is disabled.
await assertPageContains(await signInFromNewPage(`${origin}/sign-in`, "owner"), "No account here uses that sign-in");

await ownerPage.click("summary::-p-text(Sign in with)");
await ownerPage.type("details[open] [name=current]", "not the password");
await clickAndNavigate(ownerPage, "Connect it");
await assertPageContains(ownerPage, "not your current password");
await ownerPage.goto(`${origin}/dashboard`);
await ownerPage.click("summary::-p-text(Sign in with)");
await ownerPage.type("details[open] [name=current]", PASSWORD);
await authenticateWithProvider(ownerPage, "Connect it", "chief");
await assertPageContains(await signInFromNewPage(`${origin}/sign-in?next=/dashboard/people`, "chief"), "owner@example.com (you)");

await ownerPage.goto(`${origin}/dashboard/people`);
await submitForm(ownerPage, { note: "A guest" }, "Make a link");
const invitationUrl = await getSnippetText(ownerPage);
await assertPageContains(await signInFromNewPage(invitationUrl, "owner"), "an account with this email already");
await assertPageContains(await signInFromNewPage(invitationUrl, "guest"), "Signed in as guest@example.com");
await assertPageContains(await signInFromNewPage(`${origin}/sign-in`, "guest"), "Signed in as guest@example.com");

// A callback whose `state` was not issued to this browser is rejected.
const unsolicitedCallbackPage = await createIsolatedPage();
await unsolicitedCallbackPage.goto(`${origin}/oidc/callback?code=planted&state=planted`);
await assertPageContains(unsolicitedCallbackPage, "began in another browser");

await browser.close();
server.close();
