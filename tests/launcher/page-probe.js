/* Is appended to a page, uses it as a reader would, and leaves what it has seen in the element `seen`. */
(() => {
  const all = selector => [...document.querySelectorAll(selector)], seen = {};
  const hover = element => {
    element.dispatchEvent(new PointerEvent("pointermove", {bubbles: true}));
    return document.getElementById("tip").textContent;
  };
  for (const chart of ["time", "map"]) {
    /* Each hover lays the page out, so only some get one. */
    const tips = () => all(`#${chart} .target`).map((target, i) => i < 12 ? hover(target) : target.tip());
    const wanted = chart == "time" ? "most: rank 777 " : "777 → 5,";
    seen[chart] = tips();
    all(`#${chart} .target`).find(target => target.tip().includes(wanted))?.dispatchEvent(new MouseEvent("click"));
    seen[chart + "Zoomed"] = tips();
    if (!document.getElementById(chart + "-out").hidden) document.getElementById(chart + "-out").click();
    seen[chart + "Again"] = tips();
  }
  seen.sizes = all("#series .target").map(hover);
  seen.text = document.body.innerText;
  seen.elements = all("*").length;
  seen.injected = all("#evil, img").length;
  seen.broken = all("svg").some(svg => /NaN|Infinity|undefined/.test(svg.outerHTML));
  seen.overflows = document.documentElement.scrollWidth > document.documentElement.clientWidth;
  document.body.append(Object.assign(document.createElement("pre"), {id: "seen", hidden: true, textContent: JSON.stringify(seen)}));
})();
