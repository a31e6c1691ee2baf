// Shared helpers for the scripts that drive Porthole's web UI in Chromium.

import assert from "node:assert/strict";

import puppeteer from "puppeteer-core";

export const PASSWORD = "correct horse battery";

export const browser = await puppeteer.launch({
  executablePath: process.env.BROWSER,
  headless: process.env.BROWSER.includes("headless-shell") ? "shell" : true,
  pipe: true,
  args: [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    ...(process.getuid() === 0 ? ["--no-sandbox"] : []),
  ],
});

/** Opens a page in a new browser context. A dialog fails the test, because it indicates script injection. */
export async function createIsolatedPage() {
  const page = await (await browser.createBrowserContext()).newPage();
  return page.on("dialog", () => assert.fail("a script was injected"));
}

export async function clickAndNavigate(page, label) {
  await Promise.all([page.waitForNavigation(), page.click(`button::-p-text(${label})`)]);
}

export async function submitForm(page, fields, label) {
  for (const [name, value] of Object.entries(fields)) await page.type(`[name=${name}]`, value);
  await clickAndNavigate(page, label);
}

export async function assertPageContains(page, expectedText) {
  const pageText = await page.evaluate(() => document.body.innerText);
  assert.ok(pageText.includes(expectedText), `"${expectedText}" is not on ${page.url()}:\n${pageText}`);
}

export const getSnippetText = (page) => page.$eval("pre", (pre) => pre.textContent);
