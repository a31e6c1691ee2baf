// Classifies the purpose of a control for the approval gate. It uses roles, types and structure, and never the page's text.

/**
 * @typedef {object} ControlPurpose
 * @property {"search_box" | "search_form" | "filter" | "paging" | "list_form" | "sign_in" | "user_name" | "draft"} kind
 * @property {string[]} [searchTexts] The values of the search boxes.
 * @property {string} [signature] The names of a sign-in form's fields.
 * @property {boolean} [isSubmission] Whether a sign-in form is submitted, as opposed to one of its other buttons being used.
 * @property {boolean} [hasUserName] Whether a sign-in form has a field that is known to hold a user name.
 */

const SEARCH_LANDMARK_SELECTOR = "search, [role=search]";
const TABLE_ROW_SELECTOR = "tr, [role=row]";
const BUTTON_SELECTOR = "button, input:is([type=submit], [type=button], [type=image], [type=reset]), [role=button]";
const CONTROL_SELECTOR = `input:not([type=hidden]), select, textarea, [role=checkbox], [role=switch], [contenteditable=true], ${BUTTON_SELECTOR}`;
const PAGER_CONTROL_SELECTOR = `a[href], [onclick], ${BUTTON_SELECTOR}`;
const PAGER_ARROW_PATTERN = /^[«»‹›<>←→…|.\s]+$/;
/** A row with more numbers than this is a calendar, not a pager. */
const MAX_PAGE_NUMBERS = 15;
const MAX_PAGER_CHARS = 200;
/** The number of ancestors that are searched for the fields of a control that has no form. */
const MAX_GROUP_DEPTH = 5;
const MAX_PAGE_TOKENS = 20;

/** @type {WeakSet<Element>} React keeps `defaultValue` equal to `value`, so edits are recorded here. */
const usedControls = new WeakSet();
/** @type {WeakSet<Element>} The forms in which a control other than a search box or a submit button has been used. */
const editedForms = new WeakSet();

/** @param {Element} element */
const isTextEntry = (element) =>
  element instanceof HTMLTextAreaElement ||
  /** @type {HTMLElement} */ (element).isContentEditable ||
  (element instanceof HTMLInputElement && /^(text|search|email|tel|url|number|password)$/.test(element.type));

/** @param {Element} element */
function isSearchBox(element) {
  if (!(element instanceof HTMLInputElement) || !/^(text|search)$/.test(element.type)) return false;
  return (
    [element.type, element.enterKeyHint, element.inputMode].includes("search") ||
    element.role === "searchbox" ||
    Boolean(findAncestor(element, SEARCH_LANDMARK_SELECTOR))
  );
}

/** Whether Enter in `element` selects or creates an option. */
const isCombobox = (/** @type {Element} */ element) =>
  element.matches("[role=combobox], [aria-autocomplete], [aria-activedescendant]") &&
  !findAncestor(element, SEARCH_LANDMARK_SELECTOR);

/** @param {Element} element */
const isSubmitButton = (element) => element.matches("button, input") && /^(submit|image)$/.test(/** @type {HTMLButtonElement} */ (element).type);

/**
 * Like `closest`, across shadow roots.
 * @param {Element | null} element
 * @param {string} selector
 */
function findAncestor(element, selector) {
  while (element && !element.matches(selector)) element = getFlatTreeParent(element);
  return element;
}

/** @param {Element} element */
const getForm = (element) => /** @type {HTMLInputElement} */ (element).form ?? /** @type {HTMLFormElement | null} */ (findAncestor(element, "form"));

/**
 * Returns the controls in `root` and in the shadow trees below it, in tree order.
 * @param {Element | ShadowRoot | Document} root
 * @returns {Element[]}
 */
function queryControls(root) {
  const queryShadowControls = (/** @type {Node} */ host) => (host instanceof Element && host.shadowRoot ? queryControls(host.shadowRoot) : []);
  return [
    ...queryShadowControls(root),
    ...Array.from(root.querySelectorAll("*")).flatMap((element) => (element.matches(CONTROL_SELECTOR) ? [element] : queryShadowControls(element))),
  ];
}

/**
 * Returns the fields and buttons of `group`, excluding hidden inputs.
 * @param {Element} group
 */
function listControls(group) {
  // A form may have associated controls outside it. `elements` includes those, but not image buttons or shadow trees.
  const associatedControls = group instanceof HTMLFormElement
    ? Array.from(Reflect.get(HTMLFormElement.prototype, "elements", group)).filter((element) => element.matches(CONTROL_SELECTOR))
    : [];
  return /** @type {HTMLInputElement[]} */ ([...new Set([...queryControls(group), ...associatedControls])]);
}

/** @param {Element} group */
const listFields = (group) => listControls(group).filter((control) => !control.matches(BUTTON_SELECTOR));

/** Returns the button that Enter in a field of `form` activates. */
const getDefaultButton = (/** @type {HTMLFormElement | null} */ form) => (form ? listControls(form).find(isSubmitButton) : undefined);

/** @param {HTMLInputElement} field */
function isFieldEdited(field) {
  if (usedControls.has(field)) return true;
  if (field instanceof HTMLSelectElement) {
    return field.selectedIndex !== Math.max(Array.from(field.options).findLastIndex((option) => option.defaultSelected), 0);
  }
  return /^(checkbox|radio)$/.test(field.type) ? field.checked !== field.defaultChecked : field.value !== field.defaultValue;
}

/**
 * Returns the nearest ancestor of `control` that contains a field which satisfies `predicate`.
 * @param {Element} control
 * @param {(field: HTMLInputElement) => boolean} predicate
 */
function findGroup(control, predicate) {
  for (let group = getFlatTreeParent(control), depth = 0; group && depth < MAX_GROUP_DEPTH; group = getFlatTreeParent(group), depth++) {
    if (listFields(group).some(predicate)) return group;
  }
  return null;
}

/**
 * @param {HTMLInputElement} control
 * @returns {ControlPurpose | undefined}
 */
function classifySignIn(control) {
  const form = getForm(control);
  const group = form ?? findGroup(control, (field) => secretFields.has(field));
  if (!group) return undefined;
  const fields = listFields(group).filter((field) => field.checkVisibility());
  const secretField = fields.findLast((field) => secretFields.has(field));
  if (!secretField || fields.some((field) => field.matches("textarea, [type=file], [autocomplete~=new-password]"))) return undefined;
  // Other buttons show the password, reset it, or register an account with the same fields.
  const controls = listControls(group);
  const wrapper = getFlatTreeParent(secretField);
  const isInWrapper = (/** @type {Element} */ button) => wrapper !== group && wrapper?.contains(button) && listFields(wrapper).length === 1;
  const buttons = controls.slice(controls.indexOf(secretField)).filter((button) => button.matches(BUTTON_SELECTOR) && !isInWrapper(button));
  const primaryButton =
    (form && buttons.find(isSubmitButton)) ??
    buttons.find((button) => ALPHANUMERIC_PATTERN.test(computeLabel(button, computeVisibilityFromRoot(button))));
  if (!isTextEntry(control) && control !== getDefaultButton(form) && control !== primaryButton) return undefined;
  const isSubmission = Boolean(form) && (isTextEntry(control) || isSubmitButton(control));
  const passwords = fields.filter((field) => field.type === "password");
  const userFields = fields.filter((field) => isTextEntry(field) && field.type !== "password" && (secretFields.has(field) || isFieldEdited(field)));
  if (passwords.length > 1 || userFields.length > 1) return undefined;
  const isDeclared = userFields.some((field) => field.matches("[autocomplete~=username]"));
  if (passwords.length === 0) return isDeclared ? { kind: "user_name" } : undefined;
  const signature = fields.map((field) => field.name || field.type).join(" ");
  return secretFields.has(passwords[0])
    ? { kind: "sign_in", signature, isSubmission, hasUserName: isDeclared || secretFields.has(userFields[0]) }
    : undefined;
}

/**
 * Whether `control` is in a short row of page numbers that marks the current page.
 * @param {Element} control
 */
function isInPager(control) {
  for (let row = getFlatTreeParent(control), depth = 0; row && depth < MAX_GROUP_DEPTH; row = getFlatTreeParent(row), depth++) {
    if (row.textContent.replace(/\s+/g, "").length > MAX_PAGER_CHARS) return false;
    // A count in a link, as in "Inbox 2", is not a page number.
    const isNumber = (/** @type {Element | null} */ element) => !element || !row?.contains(element) || /^\d+$/.test(element.textContent.trim());
    const numberElements = Array.from(row.querySelectorAll("*")).filter(
      (element) => element.childElementCount === 0 && isNumber(element) && isNumber(element.closest(PAGER_CONTROL_SELECTOR)),
    );
    if (numberElements.length < 2) continue;
    const numbers = numberElements.map((element) => Number(element.textContent));
    const isSequence =
      numbers.length <= MAX_PAGE_NUMBERS &&
      numbers.every((number, index) => index === 0 || number > numbers[index - 1]) &&
      numbers.some((number) => numbers.includes(number + 1));
    const isTableRow = row.matches(TABLE_ROW_SELECTOR)
      ? Boolean(row.previousElementSibling ?? row.nextElementSibling)
      : row.querySelectorAll(TABLE_ROW_SELECTOR).length > 1;
    const hasCurrentPage = Boolean(row.querySelector("[aria-current=page]"));
    const isNavigation = hasCurrentPage || Boolean(findAncestor(row, "nav, [role=navigation]"));
    const hasOnePlainNumber = numberElements.filter((element) => !row?.contains(element.closest(PAGER_CONTROL_SELECTOR))).length === 1;
    const text = control.textContent.trim();
    const isPageControl =
      /^\d+$/.test(text) ||
      PAGER_ARROW_PATTERN.test(text) ||
      (hasCurrentPage && (row.matches("nav, [role=navigation], ul, ol") || control.hasAttribute("aria-controls")));
    return isSequence && !isTableRow && !row.querySelector("[aria-current=step]") && (isNavigation || hasOnePlainNumber) && isPageControl;
  }
  return false;
}

/**
 * Whether `form` uses GET, belongs to a list, and has no row selected for a bulk action.
 * @param {HTMLFormElement} form
 */
function isListForm(form) {
  const fields = listFields(form);
  const isGet = (form.getAttribute("method") ?? "get").toLowerCase() !== "post";
  const hasPayload = fields.some(
    (field) => field.matches("[type=checkbox]:checked") || (field.matches("textarea, [type=password], [type=file]") && field.checkVisibility()),
  );
  return isGet && !hasPayload && (fields.some(isSearchBox) || Boolean(form.querySelector("table, ul, ol")));
}

/**
 * @param {HTMLInputElement} control A field, or the button that is activated.
 * @param {boolean} isTyping
 * @returns {ControlPurpose | undefined}
 */
function classifyQuery(control, isTyping) {
  if (isTyping) {
    return isSearchBox(control) || control.matches("input:is([aria-autocomplete=list], [aria-autocomplete=both])")
      ? { kind: "search_box", searchTexts: [control.value] }
      : undefined;
  }
  const [form, landmark] = [getForm(control), findAncestor(control, SEARCH_LANDMARK_SELECTOR)];
  const formFields = form ? listFields(form) : [];
  if (formFields.some((field) => field.checked && findAncestor(field, TABLE_ROW_SELECTOR) && !field.closest(SEARCH_LANDMARK_SELECTOR))) {
    return undefined;
  }
  const isButton = control.matches(BUTTON_SELECTOR);
  const group = landmark ?? form ?? (isSearchBox(control) ? control : findGroup(control, isSearchBox));
  const fields = !group ? [] : group === control ? [control] : listFields(group);
  const searchTexts = fields.filter(isSearchBox).map((field) => field.value);
  const hasOtherEdits = formFields.some((field) => !fields.includes(field) && isFieldEdited(field));

  const isQueryField = (/** @type {HTMLInputElement} */ field) =>
    landmark
      ? !field.matches("textarea, [type=password], [type=file]")
      : (isSearchBox(field) && !isCombobox(field)) || Boolean(form && field.matches("select, [type=radio], [type=checkbox]"));
  // Outside a landmark, a search box may only narrow the choices of a form that saves them.
  const hasChoices = !landmark && form && editedForms.has(form);
  if (group && !hasOtherEdits && !hasChoices && (landmark || searchTexts.length > 0) && fields.every(isQueryField)) {
    // Any other button may save the search.
    const buttons = group === control ? [] : listControls(group).filter((button) => button.matches(BUTTON_SELECTOR));
    const isPrimary = control === (buttons.find(isSubmitButton) ?? buttons[0]) && (Boolean(form ?? landmark) || buttons.length === 1);
    if (isSearchBox(control) || isPrimary) {
      return { kind: landmark || (form && searchTexts.some(Boolean)) ? "search_form" : "search_box", searchTexts };
    }
    if (landmark && fields.includes(control)) return { kind: "filter", searchTexts };
  }

  const hasEdits = formFields.some((field) => isFieldEdited(field) && !isSearchBox(field) && field !== control);
  if (!hasEdits && (control.matches("a:is([rel~=next], [rel~=prev])") || isInPager(control))) return { kind: "paging" };
  const controlsTable =
    control.matches("select") &&
    control.ariaControlsElements?.some((target) => target.matches("table, [role=table], [role=grid]"));
  if (!hasEdits && (controlsTable || (!control.matches("input") && findAncestor(control, "[aria-sort]")))) return { kind: "filter" };

  if (!form || !isListForm(form) || findAncestor(control, `form :is(${TABLE_ROW_SELECTOR}, li)`)) return undefined;
  // A button applies the field before it. One that follows another button, such as "Empty Trash", is a separate command.
  const controls = listControls(form);
  const field = isButton ? controls[controls.indexOf(control) - 1] : control;
  return field && (isSearchBox(field) || field.matches("select")) ? { kind: "list_form" } : undefined;
}

/**
 * Classifies `control` and records its use, which affects the classification of the other controls in its form.
 * @param {HTMLInputElement} control A field, or the button that is activated.
 * @param {boolean} isTyping Whether a text field is edited, as opposed to submitted.
 * @returns {ControlPurpose | undefined}
 */
function classifyControl(control, isTyping) {
  const purpose = (isTyping ? undefined : classifySignIn(control)) ?? classifyQuery(control, isTyping);
  const form = getForm(control);
  if (!isSubmitButton(control) && (isTyping || !isTextEntry(control))) {
    usedControls.add(control);
    if (form && !isSearchBox(control)) editedForms.add(form);
  }
  // The form's button commits the text, so what is sent before that is a preview, a draft or a validation.
  return purpose ?? (isTyping && form && listControls(form).some((button) => button.matches(BUTTON_SELECTOR)) ? { kind: "draft" } : undefined);
}

/** Returns the random names and values in the hidden fields of POST forms and in CSRF `meta` elements, excluding record ids. */
function listPageTokens() {
  const elements = Array.from(document.querySelectorAll("form[method=post i] input[type=hidden], meta[name*=csrf i]")).slice(0, 500);
  const isToken = (/** @type {string} */ text) =>
    /^[\w+/=:.-]{16,200}$/.test(text) &&
    /\d[a-z]+\d+[a-z]/i.test(text) &&
    !/^[\da-f]{40}$|[\da-f]{8}(-[\da-f]{4}){3}/i.test(text) &&
    !location.href.includes(text);
  // A token has one value in all forms. A field whose value differs from form to form holds a record's id.
  const elementsByName = Map.groupBy(elements, (element) => element.getAttribute("name") ?? "");
  const texts = Array.from(elementsByName).flatMap(([name, [first, ...others]]) => {
    const value = first.getAttribute("value") ?? first.getAttribute("content") ?? "";
    return /id\]?$/i.test(name) || others.some((other) => other.getAttribute("value") !== value) ? [] : [name, value];
  });
  return [...new Set(texts.filter(isToken))].slice(0, MAX_PAGE_TOKENS);
}
