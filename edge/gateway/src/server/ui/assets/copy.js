// Gives each snippet a button that copies it. Without scripts, the text can still be selected.

for (const snippet of navigator.clipboard ? document.querySelectorAll(".snippet") : []) {
  const text = snippet.textContent;
  const button = Object.assign(document.createElement("button"), { type: "button", textContent: "Copy", ariaLive: "polite" });
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(text);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
  snippet.append(button);
}
