// Usage: selenium.js WEBDRIVER_URL SHOP FORBIDDEN_URL PRIVATE_FILE
// Drives a run with Selenium, and exits non-zero if an assertion fails.

import assert from "node:assert/strict";

import { Builder, By, Key, until } from "selenium-webdriver";

const [webDriverUrl, shopUrl, forbiddenUrl, privateFilePath] = process.argv.slice(2);
// Porthole must ignore `options`: if forwarded, the session would attach to another browser or fail to start.
const options = { binary: "/bin/false", args: [`--proxy-server=${forbiddenUrl}`], debuggerAddress: new URL(forbiddenUrl).host };
const driver = await new Builder().usingServer(webDriverUrl).withCapabilities({ browserName: "chrome", "goog:chromeOptions": options }).build();

await assert.rejects(driver.get(forbiddenUrl), /ERR_SOCKS_CONNECTION_FAILED/);
await assert.rejects(driver.get(`file://${privateFilePath}`), /Porthole does not allow/);
await driver.get(shopUrl);
assert.equal(await driver.getTitle(), "Shop");
await driver.findElement(By.name("query")).sendKeys("camera", Key.ENTER);
await driver.wait(until.elementTextContains(driver.findElement(By.id("results")), "Pinhole camera"), 30_000);
assert.ok((await driver.takeScreenshot()).length > 1000);
await driver.manage().addCookie({ name: "a b", value: "c" });
assert.equal((await driver.manage().getCookie("a b")).value, "c");

const fileInput = await driver.executeScript("return document.body.appendChild(Object.assign(document.createElement('input'), { type: 'file' }))");
const errorMessages = await Promise.all([privateFilePath, `${privateFilePath}.missing`].map((path) => fileInput.sendKeys(path).catch((error) => error.message)));
assert.match(errorMessages[0], /Porthole does not allow/);
assert.equal(errorMessages[0], errorMessages[1]);
await assert.rejects(driver.sendAndGetDevToolsCommand("Browser.getBrowserCommandLine", {}), /Porthole does not allow/);

const firstWindowHandle = await driver.getWindowHandle();
await driver.switchTo().newWindow("tab");
await driver.get(`${shopUrl}?second`);
await driver.switchTo().window(firstWindowHandle);
await driver.quit();
