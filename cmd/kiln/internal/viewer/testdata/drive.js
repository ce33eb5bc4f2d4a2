// Uses the page of browser_test.go as a person would, and writes what it sees
// into the element "seen".
(async () => {
  const canvas = /** @type {HTMLCanvasElement} */ (byId("view"));
  /** @type {Record<string, string | number | boolean>} */
  const seen = { message: byId("message").textContent ?? "", heading: document.title };

  // A headless browser paints no frames of its own accord.
  window.requestAnimationFrame = (callback) => setTimeout(() => callback(performance.now()), 1);

  /** @returns {Promise<{red: number, blue: number, x: number}>} Pixels of each colour, and where the red ones are. */
  async function look() {
    await new Promise((resolve) => setTimeout(resolve, 20));
    const { width, height } = canvas;
    const copy = /** @type {CanvasRenderingContext2D} */ (element("canvas", { width, height }).getContext("2d"));
    copy.drawImage(canvas, 0, 0);
    const pixels = copy.getImageData(0, 0, width, height).data;
    let [red, blue, x] = [0, 0, 0];
    for (let i = 0; i < pixels.length; i += 4) {
      if (pixels[i] > 40 && pixels[i + 2] < 10) [red, x] = [red + 1, x + (i / 4) % width - width / 2];
      if (pixels[i + 2] > 40 && pixels[i] < 10) blue++;
    }
    return { red, blue, x: x / red };
  }
  /** @param {string} type @param {number} clientX @param {PointerEventInit} [more] */
  const pointer = (type, clientX, more) =>
    canvas.dispatchEvent(new PointerEvent(type, { bubbles: true, clientX, clientY: 200, buttons: 1, pointerId: 1, ...more }));
  /** @param {number} by @param {PointerEventInit} [more] */
  const drag = (by, more) => ["pointerdown", "pointermove", "pointerup"].forEach((type, i) => pointer(type, 600 + (i && by), more));
  /** @param {string} key */
  const press = (key, shiftKey = false) => dispatchEvent(new KeyboardEvent("keydown", { key, shiftKey }));
  /** @param {string} selector */
  const click = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector)).click();

  if (!seen.message) {
    click("#top");
    const start = await look();
    const box = canvas.getBoundingClientRect();
    const [clientX, clientY] = [box.left + box.width / 2, box.top + box.height / 2];
    /** @param {() => void} act @returns {Promise<number>} Where the red points are after it. */
    const after = async (act) => {
      click("#top");
      act();
      return (await look()).x;
    };
    const near = (/** @type {number} */ a, /** @type {number} */ b) => Math.abs(a - b) < 7;
    seen.draws = start.red > 1000 && start.blue > 1000 && start.x < -50;
    seen.turns = near(await after(() => drag(180 * Math.PI)), -start.x);
    seen.pans = near(await after(() => drag(40, { shiftKey: true })), start.x + 40);
    seen.zooms = near(await after(() => canvas.dispatchEvent(new WheelEvent("wheel", { deltaY: 500, clientX, clientY }))), start.x / Math.E);
    seen.keys = near(await after(() => press("-") && press("ArrowRight", true)), 0.8 * start.x + 20);
    seen.centres = near(await after(() => canvas.dispatchEvent(new MouseEvent("dblclick", { clientX: clientX + start.x, clientY }))), 0);
    seen.pinches = near(await after(() => {
      pointer("pointerdown", clientX, { pointerId: 2 });
      pointer("pointerdown", clientX + 100);
      pointer("pointermove", clientX + 50);
    }), start.x / 2);
    pointer("pointerup", clientX, { pointerId: 2 });
    pointer("pointerup", clientX);
    await after(() => pointer("pointermove", clientX + 0.455 * Math.min(box.width, box.height), { buttons: 0, clientY: clientY - 0.455 * Math.min(box.width, box.height) }));
    seen.tip = [...byId("tip").children].map((part) => part.textContent).join("|");
    seen.legend = byId("legend").textContent ?? "";
    click("#legend input");
    const filtered = await look();
    seen.filters = filtered.red === 0 && filtered.blue > 0;
    click("#layers :nth-child(2)");
    seen.status = byId("status").textContent ?? "";
    seen.recolours = (await look()).blue === 0;
    click("#all");
    seen.restored = byId("status").textContent ?? "";
  }
  document.body.replaceChildren(element("pre", { id: "seen" }, JSON.stringify(seen)));
})();
