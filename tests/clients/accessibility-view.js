// Converts Chromium's accessibility tree to lines of text. A DOM snapshot supplies what the tree lacks: which block
// each text belongs to, its bounds, and whether only a screen reader gets it.

const STYLE_NAMES = ["display", "opacity", "overflow-x", "clip", "clip-path", "position", "font-size", "background-image"];
const GUTTER_CLASS_PATTERN = /line-?n(o|um)|gutter(-cell|-layer)?$|hljs-ln-n/i;
const REGION_KINDS = {
  IMG: "image",
  VIDEO: "image",
  CANVAS: "canvas",
  SVG: "diagram",
  MATH: "formula",
  IFRAME: "frame",
  EMBED: "frame",
  OBJECT: "frame",
  INPUT: "field",
  TEXTAREA: "field",
};
const MAX_ICON_SIZE_PX = 48;

/** Returns the nodes of all documents in `snapshot` by backend id, with bounds in the top document's CSS pixels. */
function indexSnapshot({ documents, strings }, viewportWidth) {
  const nodesById = new Map();
  const frameOwners = new Map();
  const [{ layout: topLayout }] = documents;
  // Bounds are in device pixels in some Chromium versions. The first is that of the viewport.
  const scale = Math.round((topLayout.bounds[0][2] / viewportWidth) * 4) / 4 || 1;
  for (const [documentIndex, { nodes, layout }] of documents.entries()) {
    const owner = frameOwners.get(documentIndex);
    const documentNodes = [];
    for (const [index, id] of nodes.backendNodeId.entries()) {
      const attributes = nodes.attributes[index].map((stringIndex) => strings[stringIndex] ?? "");
      const classIndex = attributes.findIndex((name, attributeIndex) => name === "class" && attributeIndex % 2 === 0);
      const node = {
        name: strings[nodes.nodeName[index]].toUpperCase(),
        className: classIndex < 0 ? "" : attributes[classIndex + 1],
        parent: documentNodes[nodes.parentIndex[index]] ?? owner,
      };
      documentNodes.push(node);
      nodesById.set(id, node);
    }
    for (const [layoutIndex, nodeIndex] of layout.nodeIndex.entries()) {
      const [x, y, width, height] = layout.bounds[layoutIndex].map((value) => value / scale);
      const node = documentNodes[nodeIndex];
      node.bounds ??= { x: x + (owner?.bounds?.x ?? 0), y: y + (owner?.bounds?.y ?? 0), width, height };
      node.style ??= Object.fromEntries(STYLE_NAMES.map((name, index) => [name, strings[layout.styles[layoutIndex][index]]]));
    }
    for (const [index, nodeIndex] of nodes.contentDocumentIndex.index.entries()) {
      frameOwners.set(nodes.contentDocumentIndex.value[index], documentNodes[nodeIndex]);
    }
  }
  return nodesById;
}

function* iterateAncestors(node) {
  for (let ancestor = node; ancestor; ancestor = ancestor.parent) yield ancestor;
}

const isGutter = (node) => node.className.split(" ").some((name) => GUTTER_CLASS_PATTERN.test(name)) && node.bounds?.width < 100;
const isBlock = ({ name, style }) => name !== "#TEXT" && !/^::(MARKER|FIRST)/.test(name) && style && !/^(inline|contents|ruby)$/.test(style.display);

function isHidden(node, viewportWidth) {
  const { x, y, width, height } = node.bounds ?? { x: 0, y: 0, width: 1, height: 1 };
  if (x + width <= 0 || y + height <= 0 || node.style?.["font-size"] === "0px") return true;
  return iterateAncestors(node).some(({ name, style, bounds }) => {
    if (!style?.display || ["#TEXT", "HTML", "BODY"].includes(name)) return false;
    return (
      style.opacity === "0" ||
      (style["overflow-x"] !== "visible" && Math.min(bounds.width, bounds.height) <= 1) ||
      /^rect\(([01]px,? ?){4}\)$/.test(style.clip) ||
      /^inset\((50|100)%/.test(style["clip-path"]) ||
      (style.position === "fixed" && bounds.x >= viewportWidth)
    );
  });
}

function getRegionKind(node) {
  if (isGutter(node)) return "gutter";
  return REGION_KINDS[node.name] ?? (node.style?.["background-image"]?.startsWith("url(") && node.name !== "BODY" ? "image" : undefined);
}

function mergeBounds(first, second) {
  const [x, y] = [Math.min(first.x, second.x), Math.min(first.y, second.y)];
  const width = Math.max(first.x + first.width, second.x + second.width) - x;
  return { x, y, width, height: Math.max(first.y + first.height, second.y + second.height) - y };
}

/** Whether two runs of text are drawn as one word, unlike a price and its raised cents. */
const isAdjacent = (left, right) => Math.abs(left.x + left.width - right.x) < 2 && Math.abs(left.y + left.height - right.y - right.height) < 2;

/** Yields `{ text, node, isName, isMarker }` for each text under `treeNode`, in tree order. */
function* iterateTexts(treeNode, treeNodesById, nodesById, inheritedNode) {
  const ownNode = nodesById.get(treeNode.backendDOMNodeId);
  const node = ownNode?.bounds ? ownNode : inheritedNode;
  const role = treeNode.ignored ? undefined : treeNode.role?.value;
  const text = treeNode.name?.value ?? "";
  if (["StaticText", "ListMarker", "LineBreak"].includes(role)) return yield { text, node, isMarker: role === "ListMarker" };
  if (role === "combobox" && node.name === "SELECT") return yield { text: treeNode.value?.value ?? "", node };
  if (role === "image" && text && Math.max(node.bounds.width, node.bounds.height) <= MAX_ICON_SIZE_PX) {
    return yield { text, node, isName: true };
  }
  for (const childId of treeNode.childIds ?? []) {
    if (treeNodesById.has(childId)) yield* iterateTexts(treeNodesById.get(childId), treeNodesById, nodesById, node);
  }
}

/** Returns the page's `lines` of text, and the `regions` that images, canvases, frames and the like occupy. */
export async function readAccessibilityView(session, viewportWidth) {
  const snapshot = await session.send("DOMSnapshot.captureSnapshot", { computedStyles: STYLE_NAMES });
  const nodesById = indexSnapshot(snapshot, viewportWidth);
  const rootNode = nodesById.get(snapshot.documents[0].nodes.backendNodeId[0]);
  const lines = [];
  for (const { frameId } of snapshot.documents) {
    const { nodes } = await session.send("Accessibility.getFullAXTree", { frameId: snapshot.strings[frameId] });
    const treeNodesById = new Map(nodes.map((node) => [node.nodeId, node]));
    let previous;
    for (const { text, node, isName, isMarker } of iterateTexts(nodes[0], treeNodesById, nodesById, rootNode)) {
      const ancestors = [...iterateAncestors(node)];
      const formula = ancestors.find(({ name }) => name === "MATH");
      let kind = isName ? "name" : "text";
      if (formula) kind = "formula";
      else if (ancestors.some(isGutter) || isHidden(node, viewportWidth)) kind = "hidden";
      const block = formula ?? ancestors.find(isBlock);
      for (const [index, part] of String(text).split("\n").entries()) {
        const line = lines.at(-1);
        if (index === 0 && !isName && previous && (previous.block === block || previous.isMarker) && line.kind === kind) {
          // A run that wraps has the bounds of all its lines, so only a change of font size separates it.
          const isWrapped = Math.max(previous.node.bounds.height, node.bounds.height) > 2 * parseFloat(node.style["font-size"]);
          const isJoined = isWrapped
            ? previous.node.style["font-size"] === node.style["font-size"]
            : isAdjacent(previous.node.bounds, node.bounds);
          line.text += isJoined && !formula ? part : ` ${part}`;
          line.bounds = mergeBounds(line.bounds, node.bounds);
        } else {
          lines.push({ text: part, kind, bounds: node.bounds });
        }
      }
      previous = { block, node, isMarker };
    }
  }
  const regions = nodesById
    .values()
    .filter((node) => node.name !== "#TEXT" && node.bounds?.width > 1 && node.bounds.height > 1 && getRegionKind(node))
    .map((node) => ({ kind: getRegionKind(node), bounds: node.bounds }));
  return { lines: lines.filter(({ text }) => text.trim()), regions: [...regions] };
}
