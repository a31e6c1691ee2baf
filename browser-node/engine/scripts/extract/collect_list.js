// Collects a virtualized list that scrolls vertically, as lines of text.

/** The number of times that a list may load more rows at one of its ends. */
const MAX_LIST_GROWTH_COUNT = 10;
const REWIND_DELTA_PX = 1_000_000;

class ListCollector {
  #root;
  #scroller;
  /** @type {WindowLine[]} */
  #lines = [];
  /** @type {ExtractedItem[]} */
  #items = [];
  #omissions = new OmissionTracker();
  /** @type {Set<string | null>} The `aria-posinset` of each row read. */
  #rowPositions = new Set();
  #isComplete = true;
  isVirtualized = false;

  /**
   * @param {Element} root
   * @param {Element} scroller
   */
  constructor(root, scroller) {
    this.#root = root;
    this.#scroller = scroller;
  }

  /** @returns {CollectionSteps} */
  *collectRows() {
    const scroller = this.#scroller;
    const isWheel = isWheelDriven(scroller);
    if (!isWheel) yield* this.#probeColumns();
    yield* isWheel ? this.#probeWheel() : this.#probeScroll();
    if (!this.isVirtualized) return;
    const firstWindow = (this.#lines = this.#readLines());
    const { format } = lastRead.options;
    const [initialTop, { height }] = [scroller.scrollTop, getScrollport(scroller)];
    let coveredHeight = 0;
    if (format === "html" || format === "elements") {
      this.#isComplete = false;
    } else if (isWheel) {
      yield* this.#scrollToEndByWheel();
      // A scrolled editor repeats the enclosing lines at its top.
      dispatchWheel(scroller, -REWIND_DELTA_PX);
      yield;
    } else {
      yield* this.#scrollToEnd(firstWindow, initialTop, 1);
      const bottom = scroller.scrollTop + height;
      yield* this.#scrollToEnd(firstWindow, initialTop, -1);
      coveredHeight = bottom - Math.min(scroller.scrollTop, initialTop);
    }
    collectedRegions.set(this.#root, { lines: this.#lines, items: this.#items, omissions: this.#omissions });
    if (this.#isComplete) return;
    const declaredCount = Number(this.#root.querySelector("[aria-setsize]")?.ariaSetSize);
    const isPartlyCovered = coveredHeight > 0 && coveredHeight < 0.9 * scroller.scrollHeight;
    const rowCount = declaredCount > 0 && this.#rowPositions.size > 0 ? this.#rowPositions.size : this.#lines.length;
    // The estimate has two significant digits.
    const estimatedCount = isPartlyCovered ? Number(((rowCount * scroller.scrollHeight) / coveredHeight).toPrecision(2)) : null;
    const totalCount = declaredCount > 0 ? declaredCount : estimatedCount;
    collection.omissions.push({ virtualized_rows: { read_count: rowCount, total_count: totalCount && clampCount(totalCount) } });
  }

  #readLines(direction = 1) {
    let { visitor, lines } = readWindow(this.#root, this.#scroller.scrollTop);
    const finder = findCollapsedContent(lastRead.options.collapsed === "expand" ? visitor.concealedElements : []);
    if (finder.collapsedElements.size > 0) {
      expandCollapsedContent(finder);
      ({ visitor, lines } = readWindow(this.#root, this.#scroller.scrollTop));
    }
    this.#omissions.mergeTracker(visitor.omissions);
    for (const row of this.#root.querySelectorAll("[aria-posinset]")) this.#rowPositions.add(row.ariaPosInSet);
    const visibility = lastRead.options.format === "links" && computeVisibilityFromRoot(this.#root);
    if (visibility) {
      const links = new ItemVisitor(true, lastRead.limit, []);
      walkRenderedTree(visibility, links);
      const items = links.finishSegments().filter((item) => typeof item !== "number");
      this.#items = direction > 0 ? this.#items.concat(items) : items.concat(this.#items);
    }
    return lines;
  }

  /**
   * Adds an omission if scrolling sideways changes the text. Only a table with indexes can be joined on that axis.
   * @returns {CollectionSteps}
   */
  *#probeColumns() {
    const scroller = this.#scroller;
    const { scrollLeft, scrollWidth, clientWidth } = scroller;
    if (scrollWidth < clientWidth * 1.5 || collection.isStepLimitReached) return;
    const { lines } = readWindow(this.#root);
    scrollAndNotify(scroller, { left: scrollLeft > 0 ? 0 : scrollWidth });
    yield;
    if (hasSameLines(lines, readWindow(this.#root).lines)) return;
    collection.omissions.push({ virtualized_columns: { read_count: lines.reduce((count, line) => Math.max(count, line.text.split("\t").length), 1), total_count: null } });
    scrollAndNotify(scroller, { left: scrollLeft });
    yield;
  }

  /**
   * Sets `isVirtualized` if scrolling to the largest gap between lines, or to the far end, changes the lines.
   * @returns {CollectionSteps}
   */
  *#probeScroll() {
    const scroller = this.#scroller;
    const { scrollTop, scrollHeight } = scroller;
    const scrollport = getScrollport(scroller);
    const isReversed = scrollTop <= 0 && getComputedStyle(scroller).flexDirection === "column-reverse";
    const isNearEnd = isReversed || scrollTop > (scrollHeight - scrollport.height) / 2;
    const { lines } = readWindow(this.#root, scrollTop);
    const tops = lines.map((line) => line.contentTop - scrollport.top).sort((a, b) => a - b);
    const gaps = tops.slice(1).map((top, index) => ({ top: tops[index], height: top - tops[index] }));
    const [gap] = sortByKey(gaps, ({ height }) => -height);
    const gapTops = gap?.height > scrollport.height ? [gap.top + (gap.height - scrollport.height) / 2] : [];
    for (const top of [...gapTops, isNearEnd ? -scrollHeight : scrollHeight]) {
      scrollAndNotify(scroller, { top });
      if (scroller.scrollTop === scrollTop) continue;
      yield;
      // Without another step, the probe's result is unknown.
      this.isVirtualized = collection.isStepLimitReached || !hasSameLines(lines, readWindow(this.#root).lines);
      if (this.isVirtualized) break;
    }
    scrollAndNotify(scroller, { top: isNearEnd && !isReversed ? scroller.scrollHeight - (scrollHeight - scrollTop) : scrollTop });
    if (this.isVirtualized) yield;
  }

  /**
   * Sets `isVirtualized` if the wheel changes the lines, and returns to the start.
   * @returns {CollectionSteps}
   */
  *#probeWheel() {
    let { lines } = readWindow(this.#root);
    // Text that changes by itself would look like a list without an end.
    yield;
    if (!hasSameLines(lines, (lines = readWindow(this.#root).lines))) return;
    for (const deltaY of [500, -REWIND_DELTA_PX]) {
      for (let hasMoved = true; hasMoved && !collection.isStepLimitReached; hasMoved &&= deltaY < 0) {
        dispatchWheel(this.#scroller, deltaY);
        yield;
        hasMoved = !hasSameLines(lines, (lines = readWindow(this.#root).lines));
        this.isVirtualized ||= hasMoved;
      }
    }
  }

  /**
   * Scrolls from `startTop`, where `previous` was read, to the end in `direction`.
   * @param {WindowLine[]} previous
   * @param {number} startTop
   * @param {number} direction
   * @returns {CollectionSteps}
   */
  *#scrollToEnd(previous, startTop, direction) {
    const scroller = this.#scroller;
    const getMinTop = () => (getComputedStyle(scroller).flexDirection === "column-reverse" ? scroller.clientHeight - scroller.scrollHeight : 0);
    const isAtEnd = (/** @type {number} */ top) => (direction > 0 ? top >= getMinTop() + scroller.scrollHeight - scroller.clientHeight - 1 : top <= getMinTop() + 1);
    let [top, stepScale, growthCount, hasGrown] = [startTop, 1, 0, false];
    while (!isAtEnd(top) || hasGrown) {
      if (collection.isStepLimitReached || growthCount > MAX_LIST_GROWTH_COUNT) return void (this.#isComplete = false);
      const scrollport = getScrollport(scroller);
      const previousHeight = scroller.scrollHeight;
      scrollAndNotify(scroller, { top: top + direction * stepScale * computeScrollStep(previous, scrollport, direction) });
      const [distance, hasReachedEnd] = [scroller.scrollTop - top, isAtEnd(scroller.scrollTop)];
      yield;
      const next = this.#readLines(direction);
      const edgeY = scrollport.top + (direction > 0 ? 0 : scrollport.height);
      const anchor = findAnchorByPosition(this.#lines, next, edgeY, direction) ?? findAnchorByText(this.#lines, previous, next, direction);
      if (!anchor && stepScale > 0.2 && distance !== 0) {
        stepScale /= 2;
        continue;
      }
      if (!anchor) return void (this.#isComplete = false);
      this.#lines = spliceWindow(this.#lines, next, anchor, direction);
      hasGrown = hasReachedEnd && scroller.scrollHeight > previousHeight + 1;
      growthCount += Number(hasGrown && scroller.scrollHeight > previousHeight + scrollport.height / 2);
      if (distance === 0 && !hasGrown) return;
      [previous, top, stepScale] = [next, scroller.scrollTop, Math.min(stepScale * 2, 1)];
    }
  }

  /** @returns {CollectionSteps} */
  *#scrollToEndByWheel() {
    let [previous, deltaY, idleCount] = [this.#lines, this.#scroller.clientHeight * 0.6, 0];
    while (idleCount < 2) {
      if (collection.isStepLimitReached || deltaY < 5) return void (this.#isComplete = false);
      dispatchWheel(this.#scroller, deltaY);
      yield;
      const next = this.#readLines();
      // An editor scrolls past its last line, which only removes lines at the top.
      const hasNoNewLine = next.length > 0 && hasSameLines(previous.slice(-next.length), next);
      idleCount = hasNoNewLine ? idleCount + 1 : 0;
      if (hasNoNewLine) {
        deltaY *= 1.5;
        continue;
      }
      const anchor = findAnchorByText(this.#lines, previous, next, 1);
      if (!anchor) {
        dispatchWheel(this.#scroller, -deltaY);
        deltaY /= 2;
        yield;
        continue;
      }
      const previousCount = this.#lines.length;
      this.#lines = spliceWindow(this.#lines, next, anchor, 1);
      if (this.#lines.length - previousCount < previous.length * 0.45) deltaY = Math.min(deltaY * 1.5, 5 * this.#scroller.clientHeight);
      previous = next;
    }
  }
}
