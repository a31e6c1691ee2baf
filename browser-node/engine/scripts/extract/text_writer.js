// Joins pieces of text. White space and markers are deferred until the next text, so that none surrounds empty content.

/**
 * @typedef {object} RecordedLine
 * @property {string} markedText Starts with the line breaks before it.
 * @property {number} top In viewport coordinates.
 * @property {string} [rowOffset] The `top` style of its row, which an editor keeps while it scrolls.
 * @property {Element} [frame] A frame that is shown after `markedText`.
 */

const MAX_PRECEDING_CHARS = 24;

class TextWriter {
  /** @type {(string | number)[]} Text segments, and the indexes of the frames between them. */
  #segments = [];
  #currentText = "";
  #remainingChars;
  markers;
  /** @type {RecordedLine[] | null} If set, receives the text instead of `#segments`. */
  recordedLines = null;
  /** Written before the next text, as are `pendingSeparator` and `pendingPrefix`. */
  pendingNewlineCount = 0;
  pendingSeparator = "";
  /** Notation that is dropped if no text follows within its element. */
  pendingPrefix = "";
  /** Blank lines of code, in addition to `pendingNewlineCount`. */
  pendingBlankLineCount = 0;
  isFragmentPending = false;
  /** @type {Visibility[]} The inline boxes that started or ended since the last text. Their spacing may separate two words. */
  inlineBoundaries = [];
  /** The last characters written. */
  precedingText = "";
  /** @type {Visibility | null} The element of the last text. */
  previousVisibility = null;
  writeCount = 0;
  /** @type {Map<Element, string>} The notation to write at the end of each open element. */
  #suffixes = new Map();

  /**
   * @param {number} maxChars
   * @param {DetailLevel | null | undefined} detail
   */
  constructor(maxChars, detail) {
    this.#remainingChars = maxChars;
    this.markers = detail ? new MarkerWriter(detail, 4 * maxChars) : null;
  }

  isFull = () => this.#remainingChars <= 0 || (this.markers !== null && this.markers.remainingChars <= 0);

  startsLine = () => this.precedingText === "" || this.pendingNewlineCount > 0 || this.precedingText.endsWith("\n");

  /**
   * Writes `text` from the page, with the notation or the space that its position calls for.
   * @param {string} text
   * @param {Visibility} visibility
   */
  writePageText(text, visibility) {
    if (text === "") return;
    const startsLine = this.startsLine();
    const separation = startsLine ? "line" : this.pendingSeparator === "" ? "none" : "space";
    const notation = !mayHaveNotation(text, visibility, separation) || this.pendingSeparator.includes("\t") ? null : findInlineNotation(text, visibility, this.precedingText.slice(-MAX_PRECEDING_CHARS), this.previousVisibility, separation);
    if (notation) {
      if (notation.suffix && notation.element) this.#suffixes.set(notation.element, notation.suffix);
      if (!notation.element) this.pendingNewlineCount = 0;
      this.pendingSeparator = notation.prefix;
    } else if (separation === "none" && this.inlineBoundaries.length > 0) {
      const lastChar = this.precedingText.slice(-1);
      const joinsWords = ALPHANUMERIC_PATTERN.test(text[0]) && ALPHANUMERIC_PATTERN.test(lastChar);
      const joinsNumbers = joinsWords && text.length > 1 && /\d\d/.test(lastChar + text[0]);
      const separatesWords = (/** @type {Visibility} */ boundary) => hasHorizontalSpacing(boundary.style) || (joinsNumbers && boundary.display === "inline-block");
      const previous = this.previousVisibility;
      // A large first letter is not a word of its own.
      const hasGap = () => previous !== null && this.inlineBoundaries.some(mayAddGap) && !isSmaller(visibility, previous) && measureGap(previous, visibility) >= 3;
      if (joinsWords && (this.inlineBoundaries.some(separatesWords) || hasGap())) this.pendingSeparator = " ";
    }
    this.writeText(text, visibility);
  }

  /**
   * @param {string} text
   * @param {Visibility} visibility
   */
  writeText(text, visibility) {
    const outputText = (this.pendingPrefix + text).slice(0, this.#remainingChars).replace(STRIPPED_CHAR_PATTERN, "");
    this.#writeMarkedText(outputText, visibility);
    this.#remainingChars -= Math.min(text.length, this.#remainingChars);
    this.precedingText = outputText.length >= MAX_PRECEDING_CHARS ? outputText : this.precedingText.slice(-MAX_PRECEDING_CHARS) + outputText;
    this.previousVisibility = visibility;
    this.pendingPrefix = "";
  }

  /**
   * Writes text that another `TextWriter` produced, with its markers.
   * @param {string} markedText
   * @param {Visibility} visibility
   */
  writeCollectedText(markedText, visibility) {
    if (markedText === "") return;
    this.#writeMarkedText(markedText, visibility);
    this.#remainingChars -= markedText.length;
    this.precedingText = " ";
  }

  /**
   * Appends `suffix` to the last text, before any pending white space.
   * @param {string} suffix
   */
  writeSuffix(suffix) {
    this.#currentText += suffix;
    this.precedingText += suffix;
  }

  /** @param {Element} element */
  leaveElement(element) {
    if (this.markers) this.#currentText += this.markers.leaveElement();
    const suffix = this.#suffixes.size > 0 && this.#suffixes.get(element);
    if (suffix && this.#suffixes.delete(element)) this.writeSuffix(suffix);
  }

  /**
   * @param {Element} frame
   * @param {Element[] | undefined} frames
   */
  writeFrame(frame, frames) {
    this.#currentText += this.markers?.flushMarkers() ?? "";
    if (this.recordedLines) {
      this.#finishLine();
      this.recordedLines.push({ markedText: "", top: frame.getBoundingClientRect().top, frame });
    } else if (frames) {
      this.finishSegments().push(frames.push(frame) - 1);
    }
  }

  finishSegments() {
    this.#finishLine();
    this.#segments.push(this.#currentText.trimEnd());
    this.#currentText = this.precedingText = "";
    return this.#segments;
  }

  #finishLine() {
    const line = this.recordedLines?.at(-1);
    if (!line) return;
    line.markedText += this.#currentText;
    this.#currentText = "";
  }

  /**
   * @param {string} markedText
   * @param {Visibility} visibility
   */
  #writeMarkedText(markedText, visibility) {
    const startsLine = this.startsLine();
    const requestedCount = this.pendingNewlineCount + this.pendingBlankLineCount;
    const newlineCount = this.precedingText === "" ? 0 : Math.max(requestedCount - (this.precedingText.endsWith("\n") ? 1 : 0), 0);
    const whitespace = "\n".repeat(newlineCount) + (startsLine ? this.pendingSeparator.replace(" ", "") : this.pendingSeparator);
    if (this.recordedLines && (startsLine || this.recordedLines.length === 0)) {
      this.#finishLine();
      const rowOffset = /** @type {HTMLElement | null} */ (visibility.element.closest("[style*='top:']"))?.style.top;
      this.recordedLines.push({ markedText: "", top: getRect(visibility).top, rowOffset });
    }
    this.#currentText += whitespace + (this.markers?.flushMarkers() ?? "") + (this.isFragmentPending ? serializeMarker(["fragment"]) + MARKER_CLOSE : "") + markedText;
    this.#remainingChars -= whitespace.length;
    if (whitespace) this.precedingText += whitespace;
    this.pendingNewlineCount = this.pendingBlankLineCount = 0;
    this.pendingSeparator = "";
    this.isFragmentPending = false;
    this.inlineBoundaries.length = 0;
    this.writeCount++;
  }
}
