// Builds a snapshot of the page's text with numbered controls, and performs actions on them. Page reads do not load this file.

const ANNOTATION_DELIMITERS = ["\ufdd3", "\ufdd4"];
const MAX_LISTED_OPTIONS = 25;
/** The maximum length of a `fillField` value, so that any value that can be written can also be read in full. */
const MAX_VALUE_CHARS = 10_000;
/** Input types whose `value` is assigned, because its format differs from what a user types. */
const ASSIGNED_INPUT_PATTERN = /^(color|date|datetime-local|month|range|time|week)$/;

/** @type {WeakMap<Element, number>} */
const refsByElement = new WeakMap();
/** Tracked here too, because the node never receives the refs of a snapshot that it cancels. */
let nextUnusedRef = 0;
/** @type {Map<number, Element>} The controls of the last snapshot. */
const elementsByRef = new Map();
/** @type {WeakSet<Element>} */
const secretFields = new WeakSet();

/** @param {string} text */
const stripAnnotationDelimiters = (text) => text.replace(/[\ufdd3\ufdd4]/g, "");

/**
 * Returns a truncation notice if `value` is longer than `MAX_VALUE_CHARS`, and otherwise "".
 * @param {string} value
 */
const describeTruncation = (value) =>
  (value.length > MAX_VALUE_CHARS ? ` (cut: the first ${MAX_VALUE_CHARS} of ${value.length} characters; fill replaces all of them)` : "");

/**
 * Formats `value` as a JSON string, which preserves its line breaks and spaces on one line.
 * @param {string} value
 */
const quoteValue = (value) => JSON.stringify(value.slice(0, MAX_VALUE_CHARS)) + describeTruncation(value);

/** @param {Element} element */
function describeState(element) {
  const field = /** @type {HTMLInputElement} */ (element);
  const isChecked = field.checked || element.ariaChecked === "true" || element.ariaSelected === "true" || element.ariaPressed === "true";
  const states = [isChecked && "checked", isDisabled(element) && "disabled", element.ariaExpanded === "true" && "expanded"];
  if (element instanceof HTMLSelectElement) {
    const labels = Array.from(element.options, (option) => toSingleLine(option.label, 40));
    const overflowSuffix = labels.length > MAX_LISTED_OPTIONS ? `|${labels.length - MAX_LISTED_OPTIONS} more` : "";
    states.push(`= ${quoteValue(getFieldText(element))} of ${labels.slice(0, MAX_LISTED_OPTIONS).join("|")}${overflowSuffix}`);
  } else if (FIELD_TAGS.has(element.localName) && !/^(button|checkbox|radio)$/.test(ROLES_BY_INPUT_TYPE[field.type] ?? "") && field.value) {
    states.push(field.type === "password" || secretFields.has(element) ? "filled" : `= ${quoteValue(field.value)}`);
  }
  return states.filter(Boolean).join(" ");
}

/** @implements {Visitor} */
class SnapshotVisitor {
  /** @type {{ element: Element, visibility: Visibility, hasText: boolean }[]} The controls that contain the current node. */
  #openControls = [];
  /** @type {Element[]} */
  frames = [];
  #textVisitor;
  nextRef;

  /**
   * @param {number} maxChars
   * @param {number} nextRef
   */
  constructor(maxChars, nextRef) {
    this.#textVisitor = new TextVisitor(maxChars, { frames: this.frames });
    this.nextRef = nextRef;
  }

  isFull = () => this.#textVisitor.isFull();

  finishSegments = () => this.#textVisitor.finishSegments();

  /** @param {Element} element */
  assignRef(element) {
    const ref = refsByElement.get(element) ?? this.nextRef++;
    refsByElement.set(element, ref);
    elementsByRef.set(ref, element);
    return ref;
  }

  /** @type {Visitor["enterElement"]} */
  enterElement(element, visibility) {
    const isField = FIELD_TAGS.has(element.localName);
    if (!isField) this.#textVisitor.enterElement(element, visibility);
    const level = getHeadingLevel(element);
    if (level > 0 && isVisible(visibility)) this.#writeAnnotation(`${"#".repeat(level)} `, visibility);
    const role = isVisible(visibility) && this.#computeControlRole(element, visibility);
    if (!role) return;
    this.#textVisitor.visitText(" ", visibility);
    if (isField) {
      const parts = [`e${this.assignRef(element)}`, role, computeLabel(element, visibility) || element.getAttribute("name"), describeState(element)];
      this.#writeAnnotation(`[${parts.filter(Boolean).join(" ")}]`, visibility);
      this.#textVisitor.visitText(" ", visibility);
    } else {
      this.#writeAnnotation(`[${[`e${this.assignRef(element)}`, role, describeState(element)].filter(Boolean).join(" ")} `, visibility);
      this.#openControls.push({ element, visibility, hasText: false });
    }
  }

  /** @type {Visitor["enterElement"]} */
  leaveElement(element, visibility) {
    const control = this.#openControls.at(-1);
    if (control?.element === element) {
      this.#openControls.pop();
      this.#writeAnnotation(`${control.hasText ? "" : computeLabel(element, visibility)}]`, visibility);
    }
    if (!FIELD_TAGS.has(element.localName)) this.#textVisitor.leaveElement(element, visibility);
  }

  /** @type {NonNullable<Visitor["visitText"]>} */
  visitText(text, visibility) {
    if (this.#openControls.length > 0 && ALPHANUMERIC_PATTERN.test(text)) for (const control of this.#openControls) control.hasText = true;
    // Text in an editable element is annotated, so that typed input is not mistaken for page content.
    const isEditable = this.#openControls.some(({ element }) => /** @type {HTMLElement} */ (element).isContentEditable);
    if (isEditable) this.#writeAnnotation(text.slice(0, MAX_VALUE_CHARS) + describeTruncation(text), visibility);
    else this.#textVisitor.visitText(stripAnnotationDelimiters(text), visibility);
  }

  /** @param {Element} element */
  visitHiddenElement(element) {
    // A styled checkbox is often a visible `label` around a hidden `input`.
    const label = element instanceof HTMLInputElement && /^(checkbox|radio)$/.test(element.type) && element.labels?.[0];
    const visibility = label && computeVisibilityFromRoot(label);
    if (visibility && isVisible(visibility)) this.enterElement(element, visibility);
  }

  /** @param {Element} frame */
  visitFrame(frame) {
    this.#textVisitor.visitFrame(frame);
  }

  /**
   * @param {string} annotation
   * @param {Visibility} visibility
   */
  #writeAnnotation(annotation, visibility) {
    // An annotation must stay on one line, and a quoted value must keep its consecutive spaces.
    this.#textVisitor.visitText(ANNOTATION_DELIMITERS[0] + stripAnnotationDelimiters(annotation).replace(/\s*\n\s*/g, " ") + ANNOTATION_DELIMITERS[1], { ...visibility, whiteSpaceCollapse: "preserve" });
  }

  /**
   * @param {Element} element
   * @param {Visibility} visibility
   */
  #computeControlRole(element, visibility) {
    if (element instanceof HTMLInputElement && element.type === "password") return "password";
    const role = element.role === "option" ? "option" : computeRole(element);
    if (role && !/^(heading|img)/.test(role)) return role;
    if (this.#openControls.length > 0 || element.localName === "label" || element === document.body) return undefined;
    const parent = getFlatTreeParent(element);
    const hasPointerCursor = visibility.style.cursor === "pointer" && parent && getComputedStyle(parent).cursor !== "pointer";
    return hasPointerCursor || element.hasAttribute("onclick") ? "button" : undefined;
  }
}

/** @param {number} ref */
function getElementByRef(ref) {
  const element = elementsByRef.get(ref);
  return element?.isConnected ? element : undefined;
}

/** @returns {Element | null} */
function getFocusedElement() {
  let element = document.activeElement;
  while (element?.shadowRoot?.activeElement) element = element.shadowRoot.activeElement;
  return element;
}

/**
 * Whether a click on `hitElement` bubbles to `target` through no control other than `checkedControl`, which the gate checked.
 * @param {Element} hitElement
 * @param {Element} target
 * @param {Element} checkedControl
 */
function isClickDelivered(hitElement, target, checkedControl) {
  // A hit test on slotted text returns the shadow host.
  if (hitElement === /** @type {ShadowRoot} */ (target.getRootNode()).host) return true;
  /** @type {Element | null | undefined} */
  let ancestor = hitElement;
  while (ancestor && ancestor !== target && (ancestor === checkedControl || !ancestor.matches("a[href], button, input"))) {
    ancestor = getFlatTreeParent(ancestor);
  }
  return ancestor === target;
}

/** Notifies `run/cause.js` that the action causes the rest of this task. */
const dispatchActionEvent = () => dispatchEvent(new Event("porthole-action"));

/** @param {Element} element */
function dispatchChangeEvents(element) {
  dispatchActionEvent();
  for (const type of ["input", "change"]) element.dispatchEvent(new Event(type, { bubbles: true, composed: true }));
}

/**
 * Each operation takes a connected, enabled control. If it does nothing, its result has the reason in `errorCode`.
 * @type {Record<string, (element: HTMLInputElement, ...args: any[]) => object>}
 */
const elementOperations = {
  /**
   * Describes `element` for the approval gate. If `interaction` is "enter", describes the button that Enter activates.
   * @param {"click" | "enter" | "edit"} interaction
   */
  describeControl(element, interaction) {
    // A key event would go to a control inside the frame, which this realm cannot inspect.
    if (FRAME_TAGS.has(element.localName)) return { errorCode: "unfit" };
    const submitter = interaction === "enter" && element.localName === "input" && !element.matches(BUTTON_SELECTOR) && getDefaultButton(element.form);
    const control = /** @type {HTMLInputElement} */ (submitter || (element.closest("a[href]") ?? element));
    const [form, visibility] = [getForm(control), computeVisibilityFromRoot(control)];
    const isInputField = control === document.body || isTextEntry(control) || control.matches("select");
    const isTyping = isTextEntry(element) && interaction !== "enter";
    const editedSelects = form && isSubmitButton(control) ? listFields(form).filter((field) => field.matches("select") && isFieldEdited(field)) : [];
    return {
      label: control === document.body ? "" : computeLabel(control, visibility) || toSingleLine(control.getAttribute("name") ?? control.id),
      commandLabels: isInputField ? [] : [computeLabel(control, visibility), toSingleLine(extractVisibleText(control, visibility))],
      optionLabels: editedSelects.map((select) => toSingleLine(getFieldText(select))),
      pageUrl: location.href,
      linkUrl: getLinkUrl(control),
      formUrl: form ? URL.parse(control.getAttribute("formaction") ?? form.getAttribute("action") ?? "", control.baseURI)?.href : undefined,
      origin,
      purpose: classifyControl(control, isTyping),
      pageTokens: listPageTokens(),
      isChecked: element.checked ?? element.ariaChecked === "true",
    };
  },

  /** Returns a point, in this frame's viewport, at which a click reaches `element`. */
  findClickPoint(element) {
    for (const target of [element, ...(element.labels ?? [])]) {
      target.scrollIntoView({ block: "nearest", inline: "nearest", behavior: "instant" });
      for (const isCentred of [false, true]) {
        // A sticky bar may cover the edge of the viewport.
        if (isCentred) target.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
        for (const rect of target.getClientRects()) {
          const x = (Math.max(rect.left, 0) + Math.min(rect.right, innerWidth)) / 2;
          const y = (Math.max(rect.top, 0) + Math.min(rect.bottom, innerHeight)) / 2;
          const hitElement = /** @type {Document} */ (target.getRootNode()).elementFromPoint(x, y);
          if (hitElement && isClickDelivered(hitElement, target, element)) return { x, y };
        }
      }
    }
    return { errorCode: "covered" };
  },

  /** Returns the content origin of the frame `element`, or refuses if another element covers (`innerX`, `innerY`). */
  getFrameContentOrigin(element, innerX, innerY) {
    const [rect, style] = [element.getBoundingClientRect(), getComputedStyle(element)];
    const [x, y] = [rect.left + element.clientLeft + parseFloat(style.paddingLeft), rect.top + element.clientTop + parseFloat(style.paddingTop)];
    const hitElement = /** @type {Document} */ (element.getRootNode()).elementFromPoint(x + innerX, y + innerY);
    return hitElement === element ? { x, y } : { errorCode: "covered" };
  },

  focusElement(element) {
    element.focus();
    return getFocusedElement() === element ? {} : { errorCode: "unfit" };
  },

  /** Refuses frames, and fields in `secretFields`: a partly edited secret would no longer be redacted. */
  checkEditable: (element) => (secretFields.has(element) || FRAME_TAGS.has(element.localName) ? { errorCode: "unfit" } : {}),

  /** `secretOrigin` is checked in the same task as the input, so that no navigation can occur between them. */
  fillField(element, value, secretOrigin, isPassword) {
    if (secretOrigin && secretOrigin !== origin) return { errorCode: "wrong_origin" };
    const isEditable = element.isContentEditable
      ? !secretOrigin
      : element.matches("input:read-write, textarea:read-write, [type=range], [type=color]");
    const isTooLong = element.maxLength >= 0 && element.maxLength < value.length;
    if (!isEditable || isTooLong || (isPassword && element.type !== "password")) return { errorCode: "unfit" };
    if (secretOrigin) secretFields.add(element);
    else secretFields.delete(element);
    element.focus();
    if (getFocusedElement() !== element) return { errorCode: "unfit" };
    if (ASSIGNED_INPUT_PATTERN.test(element.type)) {
      element.value = value;
      dispatchChangeEvents(element);
    } else {
      dispatchActionEvent();
      document.execCommand("selectAll");
      document.execCommand(value === "" ? "delete" : "insertText", false, value);
    }
    return value !== "" && element.value === "" ? { errorCode: "unfit" } : {};
  },

  selectOption(element, requestedOption) {
    if (!(element instanceof HTMLSelectElement)) return { errorCode: "unfit" };
    const matchesRequest = (/** @type {string} */ text) => toSingleLine(text).toLowerCase() === toSingleLine(requestedOption).toLowerCase();
    const options = Array.from(element.options).filter((option) => !option.disabled);
    const option =
      options.find(({ label }) => matchesRequest(label) || matchesRequest(toSingleLine(label, 40))) ??
      options.find(({ value }) => matchesRequest(value));
    if (!option) return { errorCode: "no_such_option" };
    option.selected = true;
    dispatchChangeEvents(element);
    return {};
  },
};

/** @type {HTMLElement | undefined} */
let cursorElement;

const controlApi = {
  /**
   * @param {number} maxChars
   * @param {number} nextRef
   */
  captureSnapshot(maxChars, nextRef) {
    elementsByRef.clear();
    const visitor = new SnapshotVisitor(maxChars, Math.max(nextRef, nextUnusedRef));
    const visibility = document.documentElement && computeVisibilityFromRoot(document.documentElement);
    if (visibility) walkRenderedTree(visibility, visitor);
    const frameRefs = visitor.frames.map((frame) => visitor.assignRef(frame));
    nextUnusedRef = visitor.nextRef;
    return { segments: visitor.finishSegments(), frameRefs, refs: [...elementsByRef.keys()], nextRef: visitor.nextRef, isTruncated: visitor.isFull() };
  },

  getElementByRef,

  /** Resolves after three animation frames, when the page has been painted and its observers have run. */
  async waitForPaint() {
    for (let frameIndex = 0; frameIndex < 3; frameIndex++) await new Promise((resolve) => requestAnimationFrame(resolve));
    return true;
  },

  /**
   * @param {string} operation
   * @param {number | null} ref If `null`, `operation` applies to the focused element.
   * @param {unknown[]} args
   */
  runOperation(operation, ref, ...args) {
    const element = ref === null ? (getFocusedElement() ?? document.body) : getElementByRef(ref);
    if (!element) return { errorCode: "stale" };
    return isDisabled(element) ? { errorCode: "disabled" } : elementOperations[operation](/** @type {HTMLInputElement} */ (element), ...args);
  },

  /**
   * Moves a cursor overlay to (`x`, `y`), to show the position of the next click in the live view.
   * @param {number} x
   * @param {number} y
   */
  moveCursor(x, y) {
    cursorElement ??= document.createElement("porthole-cursor");
    cursorElement.style.cssText = `position: fixed; z-index: 2147483647; pointer-events: none; width: 18px; height: 18px; border-radius: 50%;
      background: #e11d48a0; transition: left .2s, top .2s; left: ${x - 9}px; top: ${y - 9}px`;
    if (!cursorElement.isConnected) document.documentElement.append(cursorElement);
    return new Promise((resolve) => setTimeout(resolve, 250, true));
  },
};
