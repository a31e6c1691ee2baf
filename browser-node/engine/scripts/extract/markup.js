// Serializes the rendered HTML, with shadow roots as declarative templates.

/**
 * Finds the node at which the markup of `root` reaches `maxChars`, without serializing it: a script can build a document
 * whose markup does not fit in memory.
 * @param {Node} root
 * @param {number} maxChars
 * @returns {{ remainingChars: number, endNode: Node | null }}
 */
function measureMarkup(root, maxChars) {
  let remainingChars = maxChars;
  const walker = document.createTreeWalker(root);
  for (let node = walker.nextNode(); node; node = walker.nextNode()) {
    if (node instanceof CharacterData) {
      remainingChars -= node.length;
    } else if (node instanceof Element) {
      remainingChars -= node.localName.length * 2 + 5;
      for (const name of node.getAttributeNames()) remainingChars -= name.length + 4 + (node.getAttribute(name)?.length ?? 0);
      const nestedRoot = node instanceof HTMLTemplateElement ? node.content : getShadowRoot(node);
      if (nestedRoot) remainingChars = measureMarkup(nestedRoot, remainingChars).remainingChars;
    }
    if (remainingChars <= 0) return { remainingChars, endNode: node };
  }
  return { remainingChars, endNode: null };
}

/**
 * Returns the inner HTML of `element`, or the whole document if `element` is `null`.
 * @param {Element | null} element
 * @param {number} maxChars
 * @returns {{ html: string, isTruncated: boolean }}
 */
function serializeHtml(element, maxChars) {
  const root = element ?? document.documentElement;
  if (!root) return { html: "", isTruncated: false };
  const { endNode } = measureMarkup(root, maxChars);
  let innerHtml;
  if (endNode) {
    const range = new Range();
    range.setStart(root, 0);
    if (endNode instanceof CharacterData) range.setEnd(endNode, Math.min(endNode.length, maxChars));
    else range.setEndBefore(endNode);
    const template = document.createElement("template");
    template.content.append(range.cloneContents());
    innerHtml = template.innerHTML;
  } else {
    innerHtml = root.getHTML({ shadowRoots: listShadowRoots() });
  }
  const doctype = document.doctype ? new XMLSerializer().serializeToString(document.doctype) : "";
  const emptyRootHtml = document.implementation.createHTMLDocument().importNode(root).outerHTML;
  const closingTagIndex = emptyRootHtml.lastIndexOf("</");
  const html = element ? innerHtml : doctype + emptyRootHtml.slice(0, closingTagIndex) + innerHtml + emptyRootHtml.slice(closingTagIndex);
  return { html: html.slice(0, maxChars), isTruncated: endNode !== null || html.length > maxChars };
}
