/** The points that have been chosen, the lasso that chooses them, and the choices before. */
class Chosen {
  /** 1 for each point that is selected. @type {Uint8Array | undefined} */
  flags;
  /** @type {(Uint8Array | undefined)[]} */
  history = [];
  /** The lasso that is being drawn. @type {number[][]} */
  loop = [];
  /** Whether Shift was down when it began. */
  adds = false;

  /** @param {Page} page @param {Rows} rows */
  constructor(page, rows) {
    this.page = page;
    this.listen(page.camera);
    byId("lasso").onclick = () => byId("lasso").setAttribute("aria-pressed", String(document.body.classList.toggle("lasso")));
    byId("clear").onclick = () => this.set([], false);
    byId("undo").onclick = () => this.undo();
    byId("save").onclick = () => {
      const href = URL.createObjectURL(new Blob(rows.csv(this.visible()), { type: "text/csv;charset=utf-8" }));
      element("a", { href, download: "selection.csv" }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60000);
    };
  }

  /** A second finger ends the lasso, and one that holds no point changes nothing. @param {Camera} camera */
  listen(camera) {
    camera.canvas.addEventListener("pointerdown", (e) => {
      const begins = e.button === 0 && !this.page.isPinched() && (e.shiftKey || document.body.classList.contains("lasso"));
      this.loop = begins ? [camera.placeOf(e)] : [];
      this.adds = e.shiftKey;
    });
    addEventListener("pointermove", (e) => this.loop.length > 0 && this.loop.push(camera.placeOf(e)));
    addEventListener("pointercancel", () => (this.loop = []));
    addEventListener("pointerup", (e) => {
      const loop = this.loop.splice(0);
      const isDrawn = loop.some(([x, y]) => Math.hypot(x - loop[0][0], y - loop[0][1]) >= slip);
      const points = isDrawn ? this.inside(loop) : [];
      if (points.length > 0) this.set(points, this.adds || e.shiftKey);
      else if (loop.length > 0) this.page.annotate();
    });
  }

  /** @param {number[][]} loop @returns {number[]} The visible points inside it. It is filled once, and then looked up. */
  inside(loop) {
    const { clientWidth: width, clientHeight: height } = this.page.camera.canvas;
    const mask = /** @type {CanvasRenderingContext2D} */ (element("canvas", { width, height }).getContext("2d"));
    loop.forEach(([x, y]) => mask.lineTo(x, y));
    mask.fill();
    const pixels = mask.getImageData(0, 0, width, height).data;
    /** @type {number[]} */
    const points = [];
    this.page.each((i, x, y) => {
      if (x >= 0 && y >= 0 && x < width && pixels[4 * (Math.floor(y) * width + Math.floor(x)) + 3] > 127) points.push(i);
    });
    return points;
  }

  /** @param {number[]} points @param {boolean} keep Whether the rest stay as they are. @param {number} flag 0 to take the points out. */
  set(points, keep, flag = 1) {
    if (!this.flags && points.length === 0) return;
    const flags = keep && this.flags ? this.flags.slice() : new Uint8Array(this.page.count);
    for (const i of points) flags[i] = flag;
    this.history = [...this.history.slice(-29), this.flags];
    this.flags = flags.includes(1) ? flags : undefined;
    this.page.paint();
  }

  undo() {
    if (this.history.length === 0) return;
    this.flags = this.history.pop();
    this.page.paint();
  }

  /** @returns {number[]} The selected points that no filter hides. */
  visible() {
    const points = [];
    for (let i = 0; this.flags && i < this.page.count; i++) if (this.flags[i] && this.page.isShown(i)) points.push(i);
    return points;
  }

  recount() {
    const count = this.visible().length;
    byId("selection").textContent = count > 0 ? `${grouped(count)} selected` : "";
    byId("save").toggleAttribute("disabled", count === 0);
    byId("clear").toggleAttribute("disabled", !this.flags);
    byId("undo").toggleAttribute("disabled", this.history.length === 0);
  }
}
