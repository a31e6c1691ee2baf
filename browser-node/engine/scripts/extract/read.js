// The node's entry points. Each frame is extracted separately, and the node joins the segments.

/**
 * @typedef {object} ExtractionOptions
 * @property {"text" | "markdown" | "html" | "links" | "elements"} format
 * @property {DetailLevel | null} detail
 * @property {"expand" | "report" | "ignore"} collapsed
 */

/** Each round expands one level of nested sections. */
const MAX_EXPANSION_ROUNDS = 4;
const MIN_NOSCRIPT_CHARS = 500;

/** @type {Element[]} The frame elements that the last extraction visited. */
let visitedFrames = [];
/** @type {{ options: ExtractionOptions, root: Element | null, limit: number }} What a collection repeats at each step. */
let lastRead = { options: { format: "text", detail: null, collapsed: "ignore" }, root: null, limit: 0 };

/**
 * Returns the matches of `selector` in the document, or in its shadow roots if the document has none.
 * @param {string} selector
 */
function queryWithShadowRoots(selector) {
  const matches = [...document.querySelectorAll(selector)];
  return matches.length > 0 ? matches : listShadowRoots().flatMap((root) => [...root.querySelectorAll(selector)]);
}

/** @param {Element[]} matches */
const selectVisibleMatch = (matches) => matches.find((match) => match.checkVisibility()) ?? matches[0] ?? null;

/**
 * @param {ExtractionOptions} options
 * @param {number} limit
 * @param {Element[] | undefined} frames
 */
const createNotationVisitor = ({ format, detail }, limit, frames) =>
  new NotationVisitor(limit, { frames, detail, isMarkdown: format === "markdown" });

/**
 * Returns the closed `details` elements and the outermost blocks with `display: none`, each with its parent.
 * @param {Element} root
 */
function listUndisplayedBlocks(root) {
  /** @type {[Element, Element][]} */
  const blocks = [];
  for (const element of root.querySelectorAll("details:not([open]), div, section, dd")) {
    const isClosed = element.localName === "details" ? element.checkVisibility() : !element.checkVisibility();
    const parent = isClosed && element.parentElement;
    if (parent && (element.localName === "details" || (parent.localName !== "details" && parent.checkVisibility({ opacityProperty: true, visibilityProperty: true }) && getComputedStyle(element).display === "none"))) blocks.push([element, parent]);
  }
  return blocks;
}

/**
 * Returns the collapsed content among `concealedElements`.
 * @param {Iterable<[Element, Element]>} concealedElements Each with its parent.
 */
function findCollapsedContent(concealedElements) {
  const finder = new CollapsedContentFinder();
  for (const [element, parent] of concealedElements) finder.examineElement(element, parent);
  return finder;
}

/**
 * @param {ExtractionOptions} options
 * @param {Element | null} selectedElement
 * @param {number} limit
 */
function extractContent(options, selectedElement, limit) {
  const { format, detail, collapsed } = options;
  const root = selectedElement ?? document.documentElement;
  // The node also samples the plain text, only to tell whether the page is still loading.
  const isSample = format === "text" && detail === null;
  if (!isSample) lastRead = { options, root, limit };
  if (format === "html") {
    const { html, isTruncated } = serializeHtml(selectedElement, limit);
    return { segments: [html], isTruncated, omissions: collection.omissions };
  }
  if (!root) return { segments: [], isTruncated: false };
  if (collapsed === "expand") revealMainContent();
  // Most collapsed content is found without a walk, which saves a second one.
  const initialFinder = findCollapsedContent(collapsed === "expand" ? listUndisplayedBlocks(root) : []);
  if (initialFinder.collapsedElements.size > 0) expandCollapsedContent(initialFinder);
  const isList = format === "links" || format === "elements";
  const index = isList ? null : new ElementIndex();
  for (let round = 1; ; round++) {
    visitedFrames = [];
    if (!collection.steps) iconPlaceholders.clear();
    const content = isList ? new ItemVisitor(format === "links", limit, visitedFrames) : createNotationVisitor(options, limit, visitedFrames);
    const visitor = new PageVisitor(content, { usesCollected: !isSample && format !== "elements", fragmentTarget: isSample ? null : findFragmentTarget(), index });
    const visibility = computeVisibilityFromRoot(root);
    if (visibility) walkRenderedTree(visibility, visitor);
    const result = { segments: content.finishSegments(), isTruncated: content.isFull() };
    if (isSample) return result;
    const concealedElements = visitor.concealedElements.entries().filter(([element]) => !initialFinder.isRejected(element));
    const finder = findCollapsedContent(collapsed === "ignore" ? [] : concealedElements);
    if (collapsed === "expand" && finder.collapsedElements.size > 0 && round <= MAX_EXPANSION_ROUNDS) {
      expandCollapsedContent(finder);
      continue;
    }
    for (const tab of finder.tabsByPanel.values()) expansionControls.add(tab);
    const collapsedCharCount = finder.collapsedElements.values().reduce((count, element) => count + element.textContent.replace(/\s+/g, " ").length, 0);
    const omissions = [...visitor.omissions.listOmissions(), ...collection.omissions];
    if (collapsedCharCount > 0) omissions.push({ collapsed_text: { char_count: collapsedCharCount } });
    const hasUncollectedList = !collection.steps && (visitor.omissions.tableOmissions.length > 0 || listCandidateScrollers(root, visitor, false).length > 0);
    return { ...result, omissions, objectUrls: [...visitor.omissions.objectUrls], hasUncollectedList };
  }
}

const extractionApi = {
  warmUpRenderer,

  /**
   * @param {ExtractionOptions} options
   * @param {string | null} selector
   * @param {number} limit
   * @param {string} challengeSelector Matches the marks of bot challenges.
   */
  readContent(options, selector, limit, challengeSelector) {
    const matches = selector === null ? [] : queryWithShadowRoots(selector);
    const selectedElement = selectVisibleMatch(matches);
    const spinners = document.querySelectorAll("[aria-busy=true], [role=progressbar]:not([aria-valuenow])");
    return {
      ...(selector !== null && !selectedElement ? { segments: [], isTruncated: false } : extractContent(options, selectedElement, limit)),
      url: location.href,
      title: document.title.slice(0, 2000),
      matchCount: matches.length,
      hasChallengeElement: document.querySelector(challengeSelector ?? ":not(*)") !== null,
      hasPasswordField: document.querySelectorAll("input[type=password i]").values().some(hasVisibleBox),
      showsSpinner: spinners.values().take(50).some((spinner) => !hasPercentValue(spinner) && hasVisibleBox(spinner)),
      ellipsisCodeLines: listEllipsisCodeLines(),
      metadata: options.detail === "layout" ? readPageMetadata() : null,
    };
  },

  /**
   * Replaces each `noscript` with its content, and returns true, if one has at least `MIN_NOSCRIPT_CHARS` characters.
   * Shorter content is usually only a request to enable JavaScript.
   */
  showNoscriptContent() {
    const fallbacks = Array.from(document.querySelectorAll("noscript"), (noscript) => {
      const { head, body } = Document.parseHTMLUnsafe(noscript.textContent);
      for (const script of body.querySelectorAll("script")) script.remove();
      return { noscript, styles: head.querySelectorAll("style"), body, charCount: toSingleLine(body.textContent, MIN_NOSCRIPT_CHARS).length };
    });
    if (!fallbacks.some(({ charCount }) => charCount === MIN_NOSCRIPT_CHARS)) return false;
    for (const { noscript, styles, body, charCount } of fallbacks) noscript.replaceWith(...styles, ...(charCount > 0 ? body.childNodes : []));
    return true;
  },

  runCollectionStep,

  /**
   * @param {string | null} selector
   * @param {number | null} offset
   */
  scrollToScreenshotArea: (selector, offset) => scrollToScreenshotArea(selector === null ? null : selectVisibleMatch(queryWithShadowRoots(selector)), offset),

  /** @param {number} index */
  getFrameUrl: (index) => getEmbeddedUrl(visitedFrames[index]),

  /** @param {number} index */
  getFrameElement: (index) => visitedFrames[index],

  /** @param {string} selector */
  hasElement: (selector) => queryWithShadowRoots(selector).length > 0,

  /** @param {string} selector */
  isValidSelector(selector) {
    try {
      return new DocumentFragment().querySelector(selector) === null;
    } catch {
      return false;
    }
  },

  /** @param {ShadowRoot[]} roots */
  registerClosedRoots(...roots) {
    for (const root of roots) closedShadowRoots.set(root.host, root);
  },
};

/** @param {Element} element */
const hasPercentValue = (element) => element.role === "progressbar" && /\d%/.test(element.textContent + element.getAttribute("style"));

/** Returns the lines of code samples that end in an ellipsis. Unlike "Loading...", they do not indicate a loading page. */
function listEllipsisCodeLines() {
  const codeElements = document.querySelectorAll("pre, code, samp").values().take(2000);
  return codeElements.flatMap((element) => element.textContent.slice(0, 20_000).match(/^.{0,100}(\.\.\.|…) *$/gm) ?? []).take(200).toArray();
}
