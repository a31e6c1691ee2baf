// Usage: BROWSER=PATH page-views.js SCALE MAX_HEIGHT_PX (URL OUTPUT_DIRECTORY)...
// Captures the reference views of the fidelity benchmark, with real waiting and none of Porthole's code. Writes
// screenshot.png and then view.json to each OUTPUT_DIRECTORY. Only each URL's own origin is contacted.

import fs from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";

import { chromium } from "playwright-core";

import { readAccessibilityView } from "./accessibility-view.js";

const VIEWPORT = { width: 1280, height: 800 };
const PAGE_TIMEOUT_MS = 180_000;
const MAX_SCROLL_COUNT = 12;
const SCRIPT_AND_DATA_TYPES = new Set(["script", "xhr", "fetch"]);

const [scale, maxHeightPx] = process.argv.slice(2, 4).map(Number);
const browser = await chromium.launch({
  executablePath: process.env.BROWSER,
  args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});

/** Scrolls through the page, so that lazy content loads, and waits until the text stops changing. */
async function waitUntilSettled(page) {
  await page.waitForLoadState("networkidle", { timeout: 15_000 }).catch(() => {});
  const pageHeightPx = await page.evaluate(() => document.documentElement.scrollHeight);
  const stepPx = Math.max(VIEWPORT.height, pageHeightPx / MAX_SCROLL_COUNT);
  for (let top = stepPx; top < pageHeightPx; top += stepPx) {
    await page.evaluate((y) => scrollTo({ top: y, behavior: "instant" }), top);
    await sleep(100);
  }
  await page.evaluate(() => scrollTo({ top: 0, behavior: "instant" }));
  let previousText;
  for (let pollCount = 0; pollCount < 6; pollCount++) {
    const text = await page.evaluate(() => document.body?.innerText);
    if (text === previousText) break;
    previousText = text;
    await sleep(1000);
  }
}

/** Runs in the page. Lists the texts in closed tabs, accordions and slides, which neither view has, outside menus. */
function listCollapsedTexts() {
  const panelSelector = `details, [role=tabpanel], .tab-pane, .tabbed-block, .collapse, [class*=accordion], .slide,
    .slides > section, .carousel-item, .swiper-slide`;
  const excludedSelector = `nav, header, footer, aside, dialog, script, style, noscript, select, svg, math, button, .modal,
    [role=navigation], [role=menu], [role=dialog], [role=tooltip], [class*=navbar], [class*=sidebar], [class*=menu],
    .sr-only, .visually-hidden`;
  const isShown = (element) => element.checkVisibility({ visibilityProperty: true, opacityProperty: true });
  const texts = [];
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const { parentElement, data } = walker.currentNode;
    // Shorter texts are mostly labels and fragments, which also occur elsewhere.
    if (data.trim().length < 20 || isShown(parentElement)) continue;
    const excludedAncestor = parentElement.closest(excludedSelector);
    if (parentElement.closest(panelSelector) && (!excludedAncestor || excludedAncestor.contains(document.body))) texts.push(data.trim());
  }
  return texts;
}

/** Runs in the page. Lists the subjects of notes that the DOM shows to be present. */
function listDomSubjects() {
  const queryAll = (selector) => [...document.querySelectorAll(selector)];
  const panels = queryAll("details > :not(summary), [role=tabpanel], [class*=tab], [class*=collapse], [class*=slide], section");
  const subjects = {
    collapsed: panels.some((panel) => !panel.checkVisibility({ visibilityProperty: true }) && panel.textContent.trim()),
    control: queryAll("button, a, [role=button], [role=tab]").some(
      (control) => control.checkVisibility() && /\b(more|all|older|next|expand)\b/i.test(control.textContent),
    ),
    virtualized: queryAll("[aria-rowcount], [aria-colcount], [aria-setsize], .ace_editor, .CodeMirror, .cm-editor").length > 0,
  };
  return Object.keys(subjects).filter((subject) => subjects[subject]);
}

async function captureViews(context, url, outputDirectory) {
  const { origin } = new URL(url);
  const subjects = new Set();
  await context.route(
    (requestUrl) => requestUrl.origin !== origin,
    (route) => {
      subjects.add(route.request().resourceType() === "document" ? "external_frame" : "external_request");
      return route.abort();
    },
  );
  await context.routeWebSocket(/./, (socket) => {
    subjects.add("socket");
    return socket.close();
  });
  const page = await context.newPage();
  page.setDefaultTimeout(PAGE_TIMEOUT_MS);
  page.on("dialog", (dialog) => {
    subjects.add("dialog");
    return dialog.dismiss();
  });
  page.on("response", (response) => {
    const isScriptOrData = SCRIPT_AND_DATA_TYPES.has(response.request().resourceType());
    if (isScriptOrData && response.status() >= 400) subjects.add("failed_request");
  });
  page.on("requestfailed", (request) => {
    if (request.url().startsWith(`${origin}/`) && SCRIPT_AND_DATA_TYPES.has(request.resourceType())) subjects.add("failed_request");
  });
  const response = await page.goto(url);
  if (!response.ok()) throw new Error(`HTTP ${response.status()}`);
  await waitUntilSettled(page);
  await fs.mkdir(outputDirectory, { recursive: true });
  const view = await readAccessibilityView(await context.newCDPSession(page), VIEWPORT.width);
  for (const subject of await page.evaluate(listDomSubjects)) subjects.add(subject);
  for (const text of await page.evaluate(listCollapsedTexts)) {
    view.lines.push({ text, kind: "collapsed", bounds: { x: -1, y: -1, width: 0, height: 0 } });
  }
  const clip = { x: 0, y: 0, width: VIEWPORT.width, height: maxHeightPx };
  await page.screenshot({ path: `${outputDirectory}/screenshot.png`, fullPage: true, clip });
  await fs.writeFile(`${outputDirectory}/view.json`, JSON.stringify({ ...view, subjects: [...subjects] }));
}

const pageArguments = process.argv.slice(4);
for (let index = 0; index < pageArguments.length; index += 2) {
  const [url, outputDirectory] = pageArguments.slice(index);
  const context = await browser.newContext({ viewport: VIEWPORT, deviceScaleFactor: scale, serviceWorkers: "block" });
  const timeout = sleep(PAGE_TIMEOUT_MS, undefined, { ref: false }).then(() => {
    throw new Error(`timed out after ${PAGE_TIMEOUT_MS} ms`);
  });
  await Promise.race([captureViews(context, url, outputDirectory), timeout]).catch((error) => {
    console.error(`${url}: ${error.message}`);
    process.exitCode = 1;
  });
  await context.close();
}
await browser.close();
