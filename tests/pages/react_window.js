import { createElement } from "react";
import { createRoot } from "react-dom/client";
import { List } from "react-window";

createRoot(document.getElementById("root")).render(
  createElement(List, {
    style: { height: 400 },
    rowCount: Number(new URLSearchParams(location.search).get("rowCount")),
    rowHeight: 30,
    rowProps: {},
    rowComponent: ({ ariaAttributes, index, style }) =>
      createElement("div", { ...ariaAttributes, style }, `Order ${index + 1}`),
  }),
);
