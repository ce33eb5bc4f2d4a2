// Uses the page of map_test.go as a person would, and writes what it sees into the element "seen".
(async () => {
  const canvas = /** @type {HTMLCanvasElement} */ (byId("view"));
  const box = canvas.getBoundingClientRect();
  const reach = 0.46 * Math.min(box.width, box.height);
  window.requestAnimationFrame = (callback) => setTimeout(() => callback(performance.now()), 1);
  const settle = () => new Promise((resolve) => setTimeout(resolve, 20));
  /** @param {string} type @param {number[]} place From -1 to 1, with y upwards. @param {PointerEventInit} [more] */
  const pointer = (type, [x, y], more) => canvas.dispatchEvent(new PointerEvent(type, {
    bubbles: true, pointerId: 1, clientX: box.left + box.width / 2 + reach * x, clientY: box.top + box.height / 2 - reach * y, ...more,
  }));
  /** @param {number[][]} places @param {PointerEventInit} [more] */
  const drag = (places, more) => [["pointerdown"], places.map(() => "pointermove"), ["pointerup"]].flat()
    .forEach((type, i) => pointer(type, places[clamp(i - 1, 0, places.length - 1)], { buttons: 1, ...more }));
  /** @param {number[]} place */
  const tip = async (place) => {
    pointer("pointermove", place);
    await settle();
    return byId("tip").hidden ? "" : [...byId("tip").children].map((part) => part.textContent).join("|");
  };
  const corner = [-1 - 1 / reach, -1 - 1 / reach]; // a pixel outside, since rows may be closer than the page rounds its size
  /** @type {Record<string, string>} */
  const seen = { corner: await tip(corner), gap: await tip([0.5, 0.5]), legend: byId("legend").textContent ?? "" };

  byId("lasso").click();
  drag([[-1.05, -1.05], [1.05, -1.05], [1.05, -0.5], [-1.05, -0.5]]);
  byId("lasso").click();
  drag([[0.8, 0.8], [1.05, 0.8], [1.05, 1.05], [0.8, 1.05]], { shiftKey: true });
  seen.selection = byId("selection").textContent ?? "";
  /** @type {Blob[]} */
  const saved = [];
  URL.createObjectURL = (blob) => `#${saved.push(/** @type {Blob} */ (blob))}`;
  HTMLAnchorElement.prototype.click = () => {};
  byId("save").click();
  seen.csv = await saved[0].text();

  /** @type {HTMLElement} */ (document.querySelector("#legend input")).click();
  seen.hidden = await tip([-1, -1]);
  seen.filtered = byId("selection").textContent ?? "";
  drag([[0, 0], [-0.5, -0.5]]);
  seen.panned = await tip([0.5, 0.5]);
  byId("clear").click();
  seen.cleared = String(/** @type {HTMLButtonElement} */ (byId("save")).disabled);
  document.body.replaceChildren(element("pre", { id: "seen" }, JSON.stringify(seen)));
})();
