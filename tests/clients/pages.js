// Usage: pages.js CLAIM_LINK AUTHORIZE_URL PAGE HOSTILE_TEXT
// Navigates the web UI. Each page must pass axe-core without horizontal overflow at 360 px (dark) and 1200 px (light).
// If `SCREENSHOTS` is set, saves a screenshot of each page in that directory.

import assert from "node:assert/strict";

import axe from "axe-core";

import { PASSWORD, assertPageContains, browser, clickAndNavigate, createIsolatedPage, getSnippetText, submitForm } from "./browser.js";

const [claimLink, authorizeUrl, url, injectionPayload] = process.argv.slice(2);
const { origin } = new URL(claimLink);

async function auditPage(page, name) {
  await page.evaluate(axe.source);
  for (const [width, scheme] of [[360, "dark"], [1200, "light"]]) {
    await page.setViewport({ width, height: 800 });
    await page.emulateMediaFeatures([{ name: "prefers-color-scheme", value: scheme }]);
    if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${width}.png`, fullPage: true });
    await page.$$eval("details", (elements) => elements.forEach((element) => (element.open = true)));
    const { violations } = await page.evaluate(() => axe.run({ preload: false }));
    assert.deepEqual(violations.map(({ id, nodes }) => `${name}: ${id} in ${nodes[0].html}`), []);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width, `${name} is wider than the window`);
  }
}

async function navigateAndAudit(page, targetUrl, name) {
  await page.goto(new URL(targetUrl, origin).href);
  await auditPage(page, name);
}

const ownerPage = await createIsolatedPage();
for (const name of ["", "privacy", "terms", "support", "sign-in", "missing"]) await navigateAndAudit(ownerPage, `/${name}`, name || "landing");
await navigateAndAudit(ownerPage, claimLink, "claim");
await submitForm(ownerPage, { email: "owner@example.com", password: PASSWORD }, "Continue");
await navigateAndAudit(ownerPage, "/dashboard/people", "people-empty");
await submitForm(ownerPage, { note: injectionPayload }, "Make a link");
await assertPageContains(ownerPage, injectionPayload);

const guestPage = await createIsolatedPage();
await guestPage.goto(await getSnippetText(ownerPage));
await submitForm(guestPage, { email: "guest@example.com", password: PASSWORD }, "Continue");
await navigateAndAudit(guestPage, authorizeUrl, "consent");
await assertPageContains(guestPage, injectionPayload);
await clickAndNavigate(guestPage, "Allow");
const redirectUrl = new URL(guestPage.url());
assert.ok(redirectUrl.searchParams.has("code"));

await guestPage.goto(`${origin}/dashboard/try/read_page`);
await submitForm(guestPage, { url }, "Run read_page");
await assertPageContains(guestPage, injectionPayload);
await auditPage(guestPage, "try");
await guestPage.goto(`${origin}/dashboard`);
await submitForm(guestPage, { name: injectionPayload }, "Make a key");
await assertPageContains(guestPage, injectionPayload);
await auditPage(guestPage, "dashboard");
assert.equal(await guestPage.$$eval("figure rect", (bars) => bars.length), 1);

await guestPage.browserContext().overridePermissions(origin, ["clipboard-read", "clipboard-sanitized-write"]);
await guestPage.click("button::-p-text(Copy)");
await guestPage.waitForSelector("button::-p-text(Copied)");
assert.equal(await guestPage.evaluate(() => navigator.clipboard.readText()), await getSnippetText(guestPage));

await navigateAndAudit(ownerPage, "/dashboard/people", "people");
await browser.close();
