// Works with the page of TestAnAnalystsWork, and writes what it sees into the element "seen". Its rows are a grid of 10 × 10, and a copy of the first.
(async () => {
  const canvas = /** @type {HTMLCanvasElement} */ (byId("view"));
  const box = canvas.getBoundingClientRect();
  const reach = 0.46 * Math.min(box.width, box.height);
  window.requestAnimationFrame = (callback) => setTimeout(() => callback(performance.now()), 1);
  /** @param {string} type @param {number[]} place In the grid. @param {PointerEventInit} [more] */
  const pointer = (type, [x, y], more) => canvas.dispatchEvent(new PointerEvent(`pointer${type}`, {
    bubbles: true, pointerId: 1, buttons: 1, clientX: box.left + box.width / 2 + reach * (x / 4.5 - 1), clientY: box.top + box.height / 2 - reach * (y / 4.5 - 1), ...more,
  }));
  /** @param {number[][]} places @param {PointerEventInit} [down] @param {PointerEventInit} [later] */
  const drag = (places, down, later) => {
    pointer("down", places[0], down);
    for (const place of places) pointer("move", place, later);
    pointer("up", places[places.length - 1], later);
  };
  /** @param {number} x @param {number} y @returns {number[][]} A loop around two points. */
  const around = (x, y) => [[x - 0.4, y - 0.4], [x + 1.4, y - 0.4], [x + 1.4, y + 0.4], [x - 0.4, y + 0.4]];
  /** @param {string} key @param {HTMLElement} [target] @param {KeyboardEventInit} [more] */
  const press = (key, target = canvas, more = {}) => target.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true, cancelable: true, ...more }));
  /** @param {string} id */
  const text = (id) => byId(id).innerText.trim().replace(/\s+/g, " ");
  /** @param {string} selector */
  const click = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector)).click();
  /** @param {string} query */
  const find = (query) => {
    const value = [...query].filter((key) => press(key, byId("find"))).join(""); // a key that is cancelled types nothing
    Object.assign(byId("find"), { value }).dispatchEvent(new Event("input"));
    press("Enter", byId("find"));
    return `${text("found")}: ${text("facts")}`;
  };
  /** @type {Record<string, string>} */
  const seen = { notes: [...document.querySelectorAll("header .caveat")].map((p) => p.textContent).join("|") };
  const counts = /** @type {string[]} */ ([]);
  const count = () => counts.push(text("selection").replace(" selected", ""));

  const touch = { pointerType: "touch" };
  byId("lasso").click();
  drag(around(2, 2));
  count();
  drag([[6, 6], [6.05, 6.05], [6, 6.1], [5.95, 6]]); // a click that slips
  drag([[5.3, 5.3], [5.7, 5.3], [5.7, 5.7]]); // a loop around nothing
  count();
  drag(around(2, 4), { shiftKey: true }); // Shift is let go early
  count();
  drag(around(2, 6));
  count();
  press("z", canvas, { ctrlKey: true });
  count();
  pointer("down", around(6, 2)[0], touch); // a pinch
  pointer("down", [9, 9], { ...touch, pointerId: 2 });
  for (const place of around(6, 2)) pointer("move", place, touch);
  pointer("up", [9, 9], { ...touch, pointerId: 2 });
  pointer("up", around(6, 2)[3], touch);
  count();
  byId("home").click();
  byId("lasso").click();
  byId("clear").click();
  byId("undo").click();
  count();
  seen.selections = counts.join();

  drag([[0.1, 0.1], [0.15, 0.1], [0.2, 0.15]], touch, touch);
  seen.tapped = text("facts").replace(/^row (1|101) /, "");
  byId("home").click();
  seen.byNumber = find("37");
  seen.neighbors = text("neighbors");
  byId("clear").click();
  press("ArrowUp");
  press(" ");
  seen.keys = `${text("facts")}: ${text("selection")}`;
  press("n");
  seen.around = text("selection");
  seen.byText = find("CREME");
  byId("matches").click();
  /** @type {Blob[]} */
  const saved = [];
  URL.createObjectURL = (blob) => `#${saved.push(/** @type {Blob} */ (blob))}`;
  HTMLAnchorElement.prototype.click = () => {};
  byId("save").click();
  seen.csv = new TextDecoder("utf-8", { ignoreBOM: true }).decode(await saved[0].arrayBuffer()).split("\n").slice(0, 2).join("|");

  click("#legend input");
  click("#layers :nth-child(2)");
  seen.filtered = `${text("legend")}|${text("filters")}`;
  click("#layers :nth-child(3)");
  seen.scale = text("legend");
  document.body.replaceChildren(element("pre", { id: "seen" }, JSON.stringify(seen)));
})();
