// Warms up the renderer. It runs on a blank page, and no state persists after that page.

/** Lays out and extracts a sample, so that fonts are loaded and this code is compiled before the first navigation. */
function warmUpRenderer() {
  const tableHtml = "<table><tr><th>a<th>b<tr><td>1<td><svg width=9 height=9></svg></table>";
  const inlineHtml = "a <b>b</b><i>c</i> <a href=/>d</a><a href=#e>¶</a> <code>e</code>1<sup>2</sup> <span class=mark>f</span><img width=9 height=9>";
  const blockHtml = `<ul><li>a</ul><ol><li>b</ol><pre><span>1</span> c\n</pre><div style=display:flex><button>a</button><div hidden>b</div><input></div>`;
  const sampleHtml = `<h1>A</h1><p>${inlineHtml}</p><p style=font-family:sans-serif>a <b>b</b></p>${tableHtml}${blockHtml}`;
  document.body.innerHTML = `<style>.mark::before{content:"-"}</style>${sampleHtml.repeat(4)}`;
  extractionApi.readContent({ format: "text", detail: "headings", collapsed: "expand" }, null, 10_000, "form");
  document.body.replaceChildren();
  return true;
}
