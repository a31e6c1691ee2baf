// WebMCP moved from `navigator` to `document`. Older pages still read `navigator.modelContext`.

if ("modelContext" in document && !("modelContext" in navigator)) {
  Object.defineProperty(Navigator.prototype, "modelContext", {
    get: () => Reflect.get(document, "modelContext"),
    configurable: true,
  });
}
