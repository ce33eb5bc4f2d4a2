/** Works with the rows of a map: the current one and its neighbours, finding others, the keyboard, and the selection. */
class Inspector {
  /** The point that the panel describes and the keyboard moves, or -1. */
  current = -1;
  /** What the last search found. @type {number[]} */
  found = [];

  /** @param {Page} page @param {RowsPayload} payload */
  constructor(page, payload) {
    this.page = page;
    this.rows = new Rows(payload);
    this.chosen = new Chosen(page, this.rows);
    byId("names").onchange = () => page.annotate();
    byId("toggle").onclick = () => this.toggle();
    byId("around").onclick = () => this.selectAround();
    byId("matches").onclick = () => this.chosen.set(this.found, false);
    const box = /** @type {HTMLInputElement} */ (byId("find"));
    box.oninput = () => this.report([], "");
    box.addEventListener("keydown", (e) => e.key === "Enter" && this.find(box.value.trim(), e.shiftKey ? -1 : 1));
    addEventListener("keydown", (e) => this.press(e) && e.preventDefault(), { capture: true });
  }

  /** Takes a key before the camera does. @param {KeyboardEvent} e @returns {boolean} Whether it did. */
  press(e) {
    const { page, current } = this;
    const isPlain = !(e.ctrlKey || e.metaKey || e.altKey);
    const isOnMap = isPlain && e.target === page.camera.canvas;
    const { clientWidth, clientHeight } = page.camera.canvas;
    if (isTyping(e)) return false;
    if ((e.ctrlKey || e.metaKey) && e.key === "z") this.chosen.undo();
    else if (isPlain && e.key === "/") byId("find").focus();
    else if (e.key === "Escape" && current >= 0) this.visit(-1);
    else if (e.key === "Escape") this.chosen.set([], false);
    else if (isOnMap && e.key === "Enter") this.visit(page.nearest([clientWidth / 2, clientHeight / 2], Infinity));
    else if (!isOnMap || current < 0) return false;
    else if (e.key === " ") this.toggle();
    else if (e.key === "n") this.selectAround();
    else if (e.key in arrows && !e.shiftKey) this.step(arrows[e.key]);
    else return false;
    return true;
  }

  /** Goes to the next point in a direction, and rather straight than near. @param {number[]} direction */
  step(direction) {
    const [[fromX, fromY], [dx, dy]] = [this.page.placeOf(this.current), direction.map(Math.sign)];
    let [least, next] = [Infinity, this.current];
    this.page.each((i, x, y) => {
      const along = (x - fromX) * dx + (y - fromY) * dy;
      const cost = along + 3 * Math.abs((x - fromX) * dy - (y - fromY) * dx);
      if (along > 0.01 && cost < least) [least, next] = [cost, i];
    });
    this.visit(next);
  }

  /** Selects the current row and those under it, or takes them out. */
  toggle() {
    this.chosen.set(this.rows.equal(this.current), true, this.chosen.flags?.[this.current] ? 0 : 1);
  }

  selectAround() {
    this.chosen.set([this.current, ...this.rows.neighbors(this.current)].flatMap((i) => this.rows.equal(i)), true);
  }

  /** Goes to the next row that a search finds, or the one before. @param {string} query @param {number} by */
  find(query, by) {
    const isNew = this.found.length === 0;
    const all = query ? this.rows.find(query) : [];
    const shown = all.filter((i) => this.page.isShown(i));
    const hidden = all.length > shown.length ? `; ${grouped(all.length - shown.length)} hidden by the legend` : "";
    if (shown.length === 0) return this.report([], query && `No row${hidden}`);
    const at = isNew ? 0 : (shown.indexOf(this.current) + by + shown.length) % shown.length;
    this.report(shown, `${grouped(at + 1)} of ${counted(shown.length, "row")}${hidden}`);
    this.visit(shown[at]);
  }

  /** @param {number[]} found @param {string} text */
  report(found, text) {
    this.found = found;
    byId("found").textContent = text;
    byId("matches").hidden = found.length === 0;
    this.page.annotate();
  }

  /** Makes a point the current one, and brings it into view. @param {number} point Or -1. */
  visit(point) {
    const { page } = this;
    this.current = point;
    this.describe();
    if (point < 0) return page.annotate();
    byId("row").scrollIntoView({ block: "nearest" });
    const [[x, y], { clientWidth, clientHeight }] = [page.placeOf(point), page.camera.canvas];
    if (Math.min(x, y, clientWidth - x, clientHeight - y) < 0) page.camera.pan(clientWidth / 2 - x, clientHeight / 2 - y);
    page.draw();
  }

  describe() {
    const { rows, current } = this;
    byId("row").hidden = current < 0;
    if (current < 0) return;
    byId("facts").replaceChildren(...definitions(rows.facts(current)));
    byId("toggle").textContent = this.chosen.flags?.[current] ? "Deselect" : "Select";
    const neighbors = rows.neighbors(current);
    byId("near").hidden = byId("around").hidden = neighbors.length === 0;
    byId("neighbors").replaceChildren(...neighbors.map((i) => {
      const onclick = () => {
        this.visit(i);
        this.page.camera.canvas.focus();
      };
      return element("button", { onclick, disabled: !this.page.isShown(i) }, [rows.numbers[i], ...rows.texts(i).slice(0, 1)].join(": ").slice(0, 40));
    }));
  }

  /** Follows a change of the filters or of the selection. */
  recount() {
    if (this.current >= 0 && !this.page.isShown(this.current)) this.current = -1;
    this.chosen.recount();
    this.describe();
  }

  /** Draws the names, what was found, the current point's neighbours and the lasso. @param {CanvasRenderingContext2D} pen */
  draw(pen) {
    const { page, current } = this;
    Object.assign(pen, { lineWidth: 1.5, strokeStyle: "#f0c674" });
    for (const i of this.found.slice(0, 500)) page.ring(pen, i, 5);
    this.drawNames(pen);
    Object.assign(pen, { lineWidth: 1.5, strokeStyle: "#fff" });
    for (const i of current < 0 ? [] : this.rows.neighbors(current).filter((i) => page.isShown(i))) {
      pen.beginPath();
      for (const [x, y] of [page.placeOf(current), page.placeOf(i)]) pen.lineTo(x, y);
      pen.stroke();
      page.ring(pen, i, 4);
    }
    Object.assign(pen, { lineWidth: 3, strokeStyle: "#8fbcff" });
    if (current >= 0) page.ring(pen, current, 9);
    Object.assign(pen, { lineWidth: 1.5, strokeStyle: "#fff", fillStyle: "#8fbcff22" });
    pen.beginPath();
    this.chosen.loop.forEach(([x, y]) => pen.lineTo(x, y));
    pen.closePath();
    pen.fill();
    pen.stroke();
  }

  /** @param {CanvasRenderingContext2D} pen */
  drawNames(pen) {
    const { page } = this;
    Object.assign(pen, { font: "600 14px system-ui, sans-serif", textAlign: "center", textBaseline: "middle", lineJoin: "round" });
    Object.assign(pen, { lineWidth: 4, strokeStyle: `rgb(${background} / 0.85)`.replaceAll(",", " "), fillStyle: "#f4f6f9" });
    /** @type {number[][]} */
    const taken = [];
    const names = /** @type {HTMLInputElement} */ (byId("names")).checked ? this.rows.payload.names[page.layers.indexOf(page.layer)] : null;
    for (const { name, position } of names ?? []) {
      const [[x, y], half] = [page.placeOf(position), pen.measureText(name).width / 2 + 3];
      if (!page.isShown(position) || taken.some((t) => Math.abs(t[0] - x) < t[2] + half && Math.abs(t[1] - y) < 17)) continue;
      taken.push([x, y, half]);
      pen.strokeText(name, x, y);
      pen.fillText(name, x, y);
    }
  }
}
