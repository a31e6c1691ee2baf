// Orders the labels of an SVG chart or diagram, whose order in the DOM is that of painting.

/**
 * Returns `svg` and the later siblings that are drawn over it.
 * @param {Visibility} svg
 */
function listSvgLayers(svg) {
  const layers = [svg];
  for (let sibling = svg.element.nextElementSibling, count = 0; sibling && count < 5; sibling = sibling.nextElementSibling, count++) {
    const layer = sibling.localName === "svg" && computeVisibility(sibling, svg.parent);
    if (layer && containsCenter(getRect(svg), getRect(layer))) layers.push(layer);
  }
  return layers;
}

/**
 * Returns the labels of `layers` in their order on the screen. A group with a shape of its own stays together.
 * @param {Visibility[]} layers
 * @returns {LayoutItem[]}
 */
function layOutSvgLabels(layers) {
  const getArea = (/** @type {Visibility} */ box) => getRect(box).width * getRect(box).height;
  /** @type {Visibility[]} */
  const labels = [];
  for (const layer of layers) {
    walkRenderedTree(layer, {
      isFull: () => false,
      enterElement(element, visibility) {
        const hasText = element.textContent.trim() !== "";
        const isNode = () => element.querySelector(":scope > :is(rect, path, polygon, circle, ellipse)") !== null && getArea(visibility) < getArea(layer) / 4;
        const isLabel = hasText && element !== layer.element && (/^(text|foreignObject|a)$/.test(element.localName) || isNode());
        if (isLabel) labels.push({ ...visibility, rect: getRect(visibility) });
        visibility.isAtomic = !hasText || isLabel;
      },
    });
  }
  return groupIntoLines(labels).flatMap((line) => sortByKey(line, (label) => getRect(label).left)).map((visibility) => ({ visibility }));
}
