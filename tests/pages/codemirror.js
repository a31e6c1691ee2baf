import { EditorView, basicSetup } from "codemirror";
import { buildSourceCode } from "./source_code.js";

const height = new URLSearchParams(location.search).get("height");
globalThis.editorView = new EditorView({
  doc: buildSourceCode(300),
  extensions: [basicSetup, EditorView.theme({ "&": { height } })],
  parent: document.getElementById("editor"),
});
