// A chat that starts at its last message. In each 10 messages, 3 consecutive ones are equal.
import { createElement } from "react";
import { createRoot } from "react-dom/client";
import { Virtuoso } from "react-virtuoso";

const messages = Array.from({ length: 200 }, (_, index) => ([4, 5, 6].includes(index % 10) ? "OK" : `Message ${index}`));
createRoot(document.getElementById("root")).render(
  createElement(Virtuoso, {
    style: { height: 400 },
    data: messages,
    initialTopMostItemIndex: messages.length - 1,
    itemContent: (index, message) => createElement("div", { style: { padding: 4 + (index % 3) * 6 } }, message),
  }),
);
