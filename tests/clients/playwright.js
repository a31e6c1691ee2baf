// Usage: playwright.js CDP_URL SHOP FORBIDDEN_URL PRIVATE_FILE
// Drives a run with Playwright, and exits non-zero if an assertion fails.

import assert from "node:assert/strict";

import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";

const [cdpUrl, shopUrl, forbiddenUrl, privateFilePath] = process.argv.slice(2);
const browser = await chromium.connectOverCDP(cdpUrl);
const [context] = browser.contexts();
const [page] = context.pages();

await page.goto(shopUrl);
await page.getByLabel("Search").fill("camera");
await page.keyboard.press("Enter");
await page.getByText("Pinhole camera").waitFor();
assert.ok((await page.screenshot()).length > 1000);
assert.equal(await page.evaluate(() => "x".repeat(3_000_000)).then((text) => text.length), 3_000_000);
page.once("dialog", (dialog) => dialog.accept("Yes"));
assert.equal(await page.evaluate(() => prompt("Sure?")), "Yes");
await page.route("**/mocked", (route) => route.fulfill({ body: "Routed" }));
assert.equal(await page.evaluate(() => fetch("/mocked").then((response) => response.text())), "Routed");
const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Price list").click()]);
assert.equal(await download.failure(), null);
await assert.rejects(chromium.connectOverCDP(cdpUrl), /409/);

const isolatedPage = await (await browser.newContext()).newPage();
await assert.rejects(isolatedPage.goto(forbiddenUrl), /ERR_SOCKS_CONNECTION_FAILED/);
await assert.rejects(isolatedPage.goto(`file://${privateFilePath}`), /Porthole does not allow/);
await assert.rejects(browser.newContext({ proxy: { server: forbiddenUrl } }), /Porthole does not allow/);
await isolatedPage.context().close();

await (await context.newPage()).goto(`${shopUrl}?second`);
await page.bringToFront();
await browser.close();

const reconnectedBrowser = await puppeteer.connect({ browserWSEndpoint: cdpUrl });
assert.deepEqual(await Promise.all((await reconnectedBrowser.pages()).map((openPage) => openPage.title())), ["Shop", "Shop"]);
await reconnectedBrowser.disconnect();
