// Joins the overlapping windows of a virtualized list. Two windows are spliced at one line that both have, so the text
// around the list, and the markers that enclose it, appear once.

/**
 * @typedef {object} LineKey
 * @property {string} text Without markers.
 * @property {number} depth The number of markers that are open at the end of the line.
 * @property {number} contentTop The `top` that the line would have if its scroller were at its start.
 * @typedef {RecordedLine & LineKey} WindowLine
 * @typedef {[previousIndex: number, nextIndex: number]} Anchor The indexes of the same line in two sequences.
 */

const MARKER_PATTERN = new RegExp(`${MARKER_START}[^${MARKER_END}]*${MARKER_END}|${MARKER_CLOSE}`, "g");
const MAX_COMPARED_LINES = 1500;
/** Lines that are further apart are not in one rendered run. */
const MAX_LINE_GAP_PX = 150;

/**
 * @param {RecordedLine[]} lines
 * @param {number} scrollTop
 * @returns {WindowLine[]}
 */
function addLineKeys(lines, scrollTop) {
  let depth = 0;
  const countMarker = (/** @type {string} */ marker) => {
    depth += marker === MARKER_CLOSE ? -1 : 1;
    return "";
  };
  return lines.map((line) => ({ ...line, text: line.markedText.replace(MARKER_PATTERN, countMarker).trim(), depth, contentTop: line.top + scrollTop }));
}

/**
 * @param {WindowLine[]} previous
 * @param {WindowLine[]} next
 */
const hasSameLines = (previous, next) => previous.length === next.length && previous.every((line, index) => line.text === next[index].text && line.rowOffset === next[index].rowOffset);

/**
 * Finds a line of `next` that `lines` has at the same position, which tells identical rows apart. It starts at the
 * edge of the scrollport that was already read, and goes back over any lines that were rendered late.
 * @param {WindowLine[]} lines
 * @param {WindowLine[]} next
 * @param {number} edgeY
 * @param {number} direction
 * @returns {Anchor | null}
 */
function findAnchorByPosition(lines, next, edgeY, direction) {
  const isSameLine = (/** @type {WindowLine} */ a, /** @type {WindowLine} */ b) => a.text === b.text && Math.abs(a.contentTop - b.contentTop) <= 2;
  const getDistance = (/** @type {number} */ index) => direction * (next[index].top - edgeY);
  const indexes = sortByKey([...next.keys()], (index) => Math.abs(getDistance(index)));
  const candidates = [...indexes.filter((index) => getDistance(index) <= 0).slice(0, 3), ...indexes.filter((index) => getDistance(index) > 0).slice(0, 3)];
  /** @type {Anchor | null} */
  let anchor = null;
  for (const nextIndex of sortByKey(candidates, (index) => Math.abs(getDistance(index)) > MAX_LINE_GAP_PX && getDistance(index) > 0 ? Infinity : Math.abs(getDistance(index)))) {
    const lineIndex = lines.findLastIndex((line) => isSameLine(line, next[nextIndex]) && line.depth === next[nextIndex].depth);
    if (lineIndex >= 0) anchor ??= [lineIndex, nextIndex];
  }
  if (!anchor) return null;
  for (let [lineIndex, nextIndex] = anchor, hasLateLine = false; lines[lineIndex] && next[nextIndex]; nextIndex -= direction) {
    if (isSameLine(lines[lineIndex], next[nextIndex])) {
      if (hasLateLine && lines[lineIndex].depth === next[nextIndex].depth) [anchor, hasLateLine] = [[lineIndex, nextIndex], false];
      lineIndex -= direction;
    } else if (direction * (next[nextIndex].contentTop - lines[lineIndex].contentTop) > 2) {
      hasLateLine = true;
    } else {
      break;
    }
  }
  return anchor;
}

/**
 * Finds a line in the longest run that both windows have, outside their common start and end.
 * @param {WindowLine[]} previous
 * @param {WindowLine[]} next
 * @param {number} direction 1 if `next` is further down, and otherwise -1.
 * @param {(a: WindowLine, b: WindowLine) => boolean} isEqual
 * @returns {Anchor | null}
 */
function findAnchorByRun(previous, next, direction, isEqual) {
  const maxCommonCount = Math.min(previous.length, next.length);
  let [start, end] = [0, 0];
  while (start < maxCommonCount && isEqual(previous[start], next[start])) start++;
  while (start + end < maxCommonCount && isEqual(previous[previous.length - 1 - end], next[next.length - 1 - end])) end++;
  /** @type {Anchor[]} */
  let run = [];
  if (start + end === previous.length) {
    // Nothing was removed, so the anchor is a line before the insertion, or after it when going up.
    const getPair = (/** @type {number} */ offset) => /** @type {Anchor} */ (direction > 0 ? [start - 1 - offset, start - 1 - offset] : [previous.length - end + offset, next.length - end + offset]);
    run = Array.from({ length: direction > 0 ? start : end }, (_item, offset) => getPair(offset));
    if (run.length === 0) return direction > 0 ? [-1, -1] : [previous.length - 1, next.length - 1];
  } else {
    const [previousEnd, nextEnd] = [previous, next].map((lines) => Math.min(lines.length - end, start + MAX_COMPARED_LINES));
    let [bestLength, bestEnd, lengths] = [0, [0, 0], new Uint16Array(nextEnd + 1)];
    for (let previousIndex = start; previousIndex < previousEnd; previousIndex++) {
      const nextLengths = new Uint16Array(nextEnd + 1);
      for (let nextIndex = start; nextIndex < nextEnd; nextIndex++) {
        if (!isEqual(previous[previousIndex], next[nextIndex])) continue;
        const length = (nextLengths[nextIndex + 1] = lengths[nextIndex] + 1);
        // The overlap reaches the end of one window and the start of the other, except for up to 3 sticky lines.
        const isAtEdge = direction > 0 ? previousEnd - previousIndex <= 3 : nextEnd - nextIndex <= 3;
        if (isAtEdge && length > bestLength) [bestLength, bestEnd] = [length, [previousIndex, nextIndex]];
      }
      lengths = nextLengths;
    }
    const startsAtEdge = (direction > 0 ? bestEnd[1] : bestEnd[0]) - bestLength + 1 - start <= 3;
    if (startsAtEdge) run = Array.from({ length: bestLength }, (_item, offset) => [bestEnd[0] - offset, bestEnd[1] - offset]);
  }
  return run.find(([previousIndex, nextIndex]) => previous[previousIndex].depth === next[nextIndex].depth) ?? null;
}

/**
 * @param {WindowLine[]} lines Ends with `previous` if `direction` is 1, and otherwise starts with it.
 * @param {WindowLine[]} previous
 * @param {WindowLine[]} next
 * @param {number} direction
 * @returns {Anchor | null}
 */
function findAnchorByText(lines, previous, next, direction) {
  const anchor =
    findAnchorByRun(previous, next, direction, (a, b) => a.text === b.text && a.rowOffset === b.rowOffset) ??
    findAnchorByRun(previous, next, direction, (a, b) => a.text === b.text);
  return anchor && direction > 0 ? [Math.max(lines.length - previous.length + anchor[0], -1), anchor[1]] : anchor;
}

/**
 * @param {WindowLine[]} lines
 * @param {WindowLine[]} next
 * @param {Anchor} anchor
 * @param {number} direction
 */
function spliceWindow(lines, next, [lineIndex, nextIndex], direction) {
  return direction > 0 ? lines.slice(0, lineIndex + 1).concat(next.slice(nextIndex + 1)) : next.slice(0, nextIndex + 1).concat(lines.slice(lineIndex + 1));
}
