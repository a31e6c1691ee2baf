// Collects virtualized lists and tables by scrolling through them. At each `yield`, the node lets the page render.

/** @typedef {Generator<void, void, void>} CollectionSteps */

/** @type {{ steps: CollectionSteps | null, isStepLimitReached: boolean, omissions: Omission[] }} */
const collection = { steps: null, isStepLimitReached: false, omissions: [] };

/**
 * Returns whether another step is needed.
 * @param {boolean} recyclesRows Whether scrolling has already been seen to recycle rows.
 * @param {boolean} isLastStep
 */
function runCollectionStep(recyclesRows, isLastStep) {
  collection.steps ??= collectPage(recyclesRows);
  collection.isStepLimitReached = isLastStep;
  if (!isLastStep) return !collection.steps.next().done;
  // Every loop ends once `isStepLimitReached` is set.
  collection.steps.toArray();
  return false;
}

/**
 * Returns the scrollers within and around `root` that should be probed, innermost first.
 * @param {Element} root
 * @param {PageVisitor} visitor The visitor of a walk from `root`.
 * @param {boolean} recyclesRows
 */
function listCandidateScrollers(root, visitor, recyclesRows) {
  const scrollers = visitor.scrollers.toReversed();
  for (let ancestor = getFlatTreeParent(root); ancestor; ancestor = getFlatTreeParent(ancestor)) {
    if (getComputedStyle(ancestor).overflowY !== "visible") scrollers.push(ancestor);
  }
  const isScrollable = (/** @type {Element} */ scroller) => !isWheelDriven(scroller) && scroller.scrollHeight > scroller.clientHeight + 1;
  const candidates = scrollers.filter((scroller) => scroller !== document.scrollingElement && (mayBeVirtualized(scroller) || (recyclesRows && isScrollable(scroller))));
  return recyclesRows && document.scrollingElement ? [...candidates, document.scrollingElement] : candidates;
}

/**
 * @param {boolean} recyclesRows
 * @returns {CollectionSteps}
 */
function* collectPage(recyclesRows) {
  const pageRoot = lastRead.root;
  const initialVisitor = pageRoot && readWindow(pageRoot).visitor;
  if (!initialVisitor) return;
  const scrollers = listCandidateScrollers(pageRoot, initialVisitor, recyclesRows);
  /** @type {Element[]} */
  const doneRoots = [];
  const isText = lastRead.options.format === "text" || lastRead.options.format === "markdown";
  for (const table of isText ? initialVisitor.tables.filter((candidate) => candidate.hasStableKeys) : []) {
    const { element } = table.root;
    const ownScrollers = scrollers.filter((scroller) => findScrolledRoot(scroller).contains(element) || element.contains(scroller));
    if (ownScrollers.length === 0 && initialVisitor.omissions.tableOmissions.length === 0) continue;
    yield* new TableCollector(table, ownScrollers).collectCells();
    if (collectedTables.has(element)) doneRoots.push(element);
  }
  for (const scroller of scrollers) {
    const scrolledRoot = findScrolledRoot(scroller);
    const root = scrolledRoot.contains(pageRoot) ? pageRoot : scrolledRoot;
    if (!scroller.isConnected || doneRoots.some((doneRoot) => doneRoot.contains(root) || root.contains(doneRoot))) continue;
    const list = new ListCollector(root, scroller);
    yield* list.collectRows();
    if (list.isVirtualized) doneRoots.push(root);
  }
}

/**
 * Extracts what `root` renders now.
 * @param {Element} root
 */
function readWindow(root, scrollTop = 0) {
  const content = createNotationVisitor(lastRead.options, lastRead.limit, undefined);
  const lines = (content.writer.recordedLines = /** @type {RecordedLine[]} */ ([]));
  const visitor = new PageVisitor(content, {});
  const visibility = computeVisibilityFromRoot(root);
  if (visibility) walkRenderedTree(visibility, visitor);
  content.finishSegments();
  return { visitor, lines: addLineKeys(lines, scrollTop) };
}
