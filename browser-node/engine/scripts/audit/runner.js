// Runs one Lighthouse audit. The process initializes, reads the job from standard input, and writes events to standard
// output as JSON lines. File descriptors 3 and 4 are the browser's CDP pipe.

import { once } from "node:events";
import { Socket } from "node:net";
import { createInterface } from "node:readline";

import lighthouse, { desktopConfig } from "lighthouse";
import { initializeConfig } from "lighthouse/core/config/config.js";
import log from "lighthouse/core/lib/lighthouse-logger.js";
import puppeteer from "puppeteer-core";

/** @typedef {{ url: string, categories: string[], device: "mobile" | "desktop" }} AuditJob */

/** @type {import("lighthouse").Flags} */
const LIGHTHOUSE_FLAGS = {
  logLevel: "silent",
  // The context is new and its page is blank.
  disableStorageReset: true,
  skipAboutBlank: true,
  // These are slow, affect no score, and produce images that are never returned.
  disableFullPageScreenshot: true,
  skipAudits: ["bf-cache", "final-screenshot", "screenshot-thumbnails", "script-treemap-data"],
};

/** @type {[string, string][]} The prefix of a Lighthouse status message, and the stage that the message starts. */
const STAGES_BY_STATUS_PREFIX = [
  ["Navigating to", "measuring"],
  ["Getting artifact", "inspecting"],
  ["Analyzing and running audits", "scoring"],
];

/** @param {unknown} event */
const emitEvent = (event) => process.stdout.write(`${JSON.stringify(event)}\n`);

/** @returns {import("puppeteer-core").ConnectionTransport} */
function createPipeTransport() {
  const commandSocket = new Socket({ fd: 3, readable: false });
  const responseSocket = new Socket({ fd: 4, writable: false }).setEncoding("utf8");
  /** @type {import("puppeteer-core").ConnectionTransport} */
  const transport = { send: (message) => void commandSocket.write(`${message}\0`), close: () => {} };
  let partialMessage = "";
  responseSocket.on("data", (chunk) => {
    const messages = String(chunk).split("\0");
    messages[0] = partialMessage + messages[0];
    partialMessage = messages.pop() ?? "";
    // One task for each message, as with a socket: a response's handler must run before the events that follow it.
    for (const message of messages) setImmediate(() => transport.onmessage?.(message));
  });
  responseSocket.on("close", () => process.exit(1));
  return transport;
}

/**
 * Emits the crashes, failures and responses of the main document of `page`. Lighthouse reports one generic error for many of them.
 * @param {import("puppeteer-core").Page} page
 */
function reportDocumentEvents(page) {
  /** @param {import("puppeteer-core").HTTPRequest} request */
  const isMainDocumentRequest = (request) => request.isNavigationRequest() && request.frame() === page.mainFrame();
  page.on("error", () => emitEvent("crashed"));
  page.on("requestfailed", (request) => {
    if (isMainDocumentRequest(request)) emitEvent({ request_failed: { url: request.url(), error: request.failure()?.errorText ?? "" } });
  });
  page.on("response", (response) => {
    if (isMainDocumentRequest(response.request())) {
      emitEvent({ document_response: { url: response.url(), status: response.status(), headers: response.headers() } });
    }
  });
}

const stdinLines = createInterface({ input: process.stdin }).on("close", () => process.exit(1));
const jobLinePromise = once(stdinLines, "line");

const browser = await puppeteer.connect({ transport: createPipeTransport(), defaultViewport: null });
const context = await browser.createBrowserContext({
  proxyServer: process.argv[1],
  proxyBypassList: ["<-loopback>"],
  downloadBehavior: { policy: "deny" },
});
// Resolving a configuration imports every audit.
const [page] = await Promise.all([context.newPage(), initializeConfig("navigation", undefined, LIGHTHOUSE_FLAGS)]);
reportDocumentEvents(page);
log.events.on("status", (/** @type {string[]} */ [, message]) => {
  const stage = STAGES_BY_STATUS_PREFIX.find(([prefix]) => message.startsWith(prefix));
  if (stage) emitEvent({ stage: stage[1] });
});
emitEvent("ready");

/** @type {AuditJob} */
const { url, categories, device } = JSON.parse((await jobLinePromise)[0]);
try {
  const config = device === "desktop" ? desktopConfig : undefined;
  const result = await lighthouse(url, { ...LIGHTHOUSE_FLAGS, onlyCategories: categories, output: [] }, config, page);
  emitEvent({ result: result?.lhr });
} catch (error) {
  emitEvent({ result: { runtimeError: { code: /** @type {{ code?: string }} */ (error).code?.toString() ?? "an internal error" } } });
}
