// The node's entry point. Each tick executes one action, runs the page's tasks, and reports what is still pending.

/**
 * @typedef {{ kind: "poll" | "finishLoad" | "triggerLazyLoad" }
 *   | { kind: "scroll", mayLoadMore: boolean }
 *   | { kind: "advanceClock", jumpMs: number, runMs: number }} TickAction
 */

/** @typedef {{ cpuShare: number, hasStream: boolean, defersMedia: boolean, refreshHeader: string | null }} NodeState */

/**
 * @param {TickAction} action
 * @param {NodeState} nodeState
 */
async function executeAction(action, nodeState) {
  if (action.kind === "advanceClock") {
    jumpClock(action.jumpMs);
    await advanceClock(action.runMs);
  } else if (isWindowRealm) {
    if (action.kind === "finishLoad" && !isWaitingForMedia()) forceLoadEvent(window === top ? nodeState.refreshHeader : null);
    if (action.kind === "triggerLazyLoad") await triggerLazyContent();
    if (action.kind === "scroll") {
      const restoreTitleAndUrl = saveTitleAndUrl();
      await scrollUntilChange(action.mayLoadMore);
      restoreTitleAndUrl();
    }
  }
}

function buildDocumentReport() {
  const scroller = findNextScroller();
  return {
    ...documentState,
    contentVersion: getContentVersion(),
    isLoading: !isDocumentLoaded(),
    awaitsLoad: !isDocumentLoaded() && dependsOnLoadEvent(),
    hasLazyContent: hasPendingLazyContent(),
    canScroll: scroller !== null,
    hasGrownAtEnd: scroller !== null && hasGrownAtEnd(scroller),
    recyclesRows: hasVirtualizedList,
  };
}

/**
 * @param {TickAction} action
 * @param {NodeState} nodeState
 */
async function runTick(action, nodeState) {
  // In a sandboxed frame with scripting disabled, posted tasks never run.
  if (isWindowRealm && matchMedia("(scripting: none)").matches) return {};
  setCpuShare(nodeState.cpuShare);
  observeMutations();
  countStartupMessages();
  const defersMedia = nodeState.defersMedia && isWindowRealm && window === top;
  // The node resumes fonts only after a tick has reported `needsAllMedia`.
  if (!(defersMedia && mediaState.needsAllMedia)) await waitForRequiredMedia();
  await executeAction(action, nodeState);
  let isDrained = await drainTasks();
  const hasDocument = isWindowRealm && isDocumentParsed();
  if (hasDocument && isDrained) {
    observeMutations();
    if (isDocumentLoaded() && (await dispatchFirstInput())) isDrained = await drainTasks();
    finishAnimations();
    if (documentState.needsNativeFrame) {
      await waitForNativeFrame();
      isDrained = await drainTasks();
    }
  }
  const requiredMediaUrls = defersMedia && hasDocument ? collectRequiredMediaUrls() : [];
  return {
    ...(hasDocument ? buildDocumentReport() : { isLoading: isWindowRealm && !isDocumentLoaded(), awaitsLoad: isWindowRealm }),
    isBusy: !isDrained || hasPendingOperation() || isWaitingForMedia(),
    requiredMediaUrls,
    needsAllMedia: mediaState.needsAllMedia,
    hasMeasuredPendingImage: mediaState.hasMeasuredPendingImage,
    hasPendingFrame: isFrameScheduled,
    nextTimerMs: getMsUntilTimer(() => true),
    nextSparseTimerMs: getMsUntilTimer(isSparseTimer),
    messageCount,
    startedWorkerCount,
    hasSharedWorker,
    hasExpiredOperation,
    showsActivityIndicator: nodeState.hasStream && hasDocument && showsActivityIndicator(),
  };
}

Object.defineProperty(globalThis, Symbol.for("porthole"), { value: Object.freeze({ runTick, scheduleRefresh, collectEvidence, closeDocument }) });
