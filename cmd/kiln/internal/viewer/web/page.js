/**
 * @typedef {object} Payload
 * @property {string} positions Base64: three float32 for each point, in random order.
 * @property {Vector} extent
 * @property {Vector} centre A position times the unit, plus this, is a point's coordinates.
 * @property {number} unit
 * @property {Layer[]} layers
 * @property {boolean} flat Whether the points lie in a plane, which is seen from above.
 * @property {RowsPayload} [rows] For a page on which points can be inspected.
 */

/** Joins the data, the controls and the renderer. */
class Page {
  /** How many points are drawn while the view moves; it follows the frame rate. */
  budget = 1 << 20;
  frame = 0;
  lastFrame = 0;
  rest = 0;

  /** @param {Payload} payload @param {HTMLCanvasElement} canvas @param {WebGL2RenderingContext} gl */
  constructor(payload, canvas, gl) {
    this.payload = payload;
    this.positions = new Float32Array(decode(payload.positions).buffer);
    this.count = this.positions.length / 3;
    this.rgba = new Uint8Array(4 * this.count);
    /** @type {LiveLayer[]} */
    this.layers = payload.layers.map((l) => ({ ...l, bytes: decode(l.data), hidden: new Uint8Array(256) }));
    this.layer = this.layers[0];
    this.camera = new Camera(canvas, payload.extent, payload.flat);
    this.renderer = new Renderer(gl, this.positions);
    /** Of the two longest sides of the cloud's box, of which one is 2. */
    this.area = 4 * Math.max([...payload.extent].sort((a, b) => a - b)[1], 0.01);

    const isLassoing = () => Boolean(this.inspector?.chosen.loop.length);
    /** @type {Map<number, number[]>} */
    this.pointers = steer(this.camera, () => this.moved(), (x, y) => this.centreOn(x, y), isLassoing);
    /** @type {Inspector | undefined} */
    this.inspector = payload.rows && new Inspector(this, payload.rows);
    this.tooltip = new Tooltip(this, (point) => this.inspector?.visit(point));
    byId("layers").append(...this.layers.map((l) => element("button", { onclick: () => this.choose(l) }, l.name)));
    const actions = {
      home: () => this.camera.home(),
      top: () => this.camera.look(0, Math.PI / 2),
      side: () => this.camera.look(0, 0),
    };
    for (const [id, act] of Object.entries(actions)) {
      byId(id).hidden = payload.flat && id !== "home";
      byId(id).onclick = () => {
        act();
        this.draw();
      };
    }
    byId("all").onclick = () => {
      this.layers.forEach((l) => l.hidden.fill(0));
      this.choose(this.layer);
    };
    byId("size").oninput = byId("shading").oninput = () => this.moved();
    new ResizeObserver(() => this.moved()).observe(canvas);
    canvas.addEventListener("webglcontextlost", () => showMessage("The browser took the graphics away. Reload the page."));
    this.choose(this.layer);
  }

  /** @param {LiveLayer} layer */
  choose(layer) {
    this.layer = layer;
    this.layers.forEach((l, i) => byId("layers").children[i].setAttribute("aria-pressed", String(l === layer)));
    byId("legend").replaceChildren(...legend(layer, () => this.paint()));
    this.paint();
  }

  /** Colours the points. A class hidden in one colouring is hidden in all. */
  paint() {
    const { rgba, count, layer } = this;
    const own = layer.kind === "rgb";
    const table = own ? layer.bytes : Uint8Array.from(palette(layer));
    const filters = this.layers.filter((l) => l.hidden.includes(1));
    const selected = this.inspector?.chosen.flags;
    const drawn = new Uint32Array(256);
    let shown = 0;
    for (let i = 0; i < count; i++) {
      const at = 3 * (own ? i : layer.bytes[i]);
      let hidden = 0;
      for (const filter of filters) hidden |= filter.hidden[filter.bytes[i]];
      const strength = !selected || selected[i] ? 1 : 0.22;
      for (let c = 0; c < 3; c++) rgba[4 * i + c] = background[c] + strength * (table[at + c] - background[c]);
      rgba[4 * i + 3] = hidden ? 0 : 255;
      shown += 1 - hidden;
      drawn[layer.bytes[i]] += 1 - hidden;
    }
    recountLegend(layer, drawn, filters);
    byId("status").textContent = `${shown < count ? `${grouped(shown)} of ` : ""}${counted(count, "point")}`;
    byId("all").hidden = shown === count;
    showMessage(count === 0 ? "There are no points to show." : "");
    this.inspector?.recount();
    this.renderer.paint(rgba);
    this.draw();
  }

  draw(count = this.count) {
    const spacing = Math.sqrt(this.area / Math.max(count, 1)) * this.camera.scale();
    const size = this.inspector ? clamp(1.4 * Math.sqrt(spacing) - 0.6, 1, 9) : clamp(1.3 * spacing, 1.5, 9);
    this.renderer.draw(this.camera, count, size * 2 ** slider("size"), this.camera.flat ? 0 : slider("shading"));
    this.annotate();
  }

  /** Draws what lies over the points. */
  annotate() {
    const overlay = /** @type {HTMLCanvasElement} */ (byId("overlay"));
    const pen = /** @type {CanvasRenderingContext2D} */ (overlay.getContext("2d"));
    Object.assign(overlay, { width: overlay.clientWidth * devicePixelRatio, height: overlay.clientHeight * devicePixelRatio });
    pen.scale(devicePixelRatio, devicePixelRatio);
    this.inspector?.draw(pen);
    Object.assign(pen, { lineWidth: 1.5, strokeStyle: "#fff" });
    if (this.tooltip.point >= 0) this.ring(pen, this.tooltip.point, 6);
  }

  /** @param {CanvasRenderingContext2D} pen @param {number} point @param {number} radius */
  ring(pen, point, radius) {
    const [x, y] = this.placeOf(point);
    pen.beginPath();
    pen.arc(x, y, radius, 0, 2 * Math.PI);
    pen.stroke();
  }

  isPinched() {
    return this.pointers.size > 1;
  }

  /** @param {number} point */
  isShown(point) {
    return this.rgba[4 * point + 3] > 0;
  }

  /** Visits each visible point with its place in CSS pixels, and its depth. @param {(i: number, x: number, y: number, depth: number) => void} visit */
  each(visit) {
    const { positions, rgba, count } = this;
    const [[xx, xy, xz, x0], [yx, yy, yz, y0], [zx, zy, zz]] = this.camera.projection();
    for (let i = 0; i < count; i++) {
      if (!rgba[4 * i + 3]) continue;
      const x = positions[3 * i], y = positions[3 * i + 1], z = positions[3 * i + 2];
      visit(i, xx * x + xy * y + xz * z + x0, yx * x + yy * y + yz * z + y0, zx * x + zy * y + zz * z);
    }
  }

  /** @param {number} point @returns {number[]} Its place in CSS pixels. */
  placeOf(point) {
    return this.camera.projection().map((row) => dot(row, this.positions.subarray(3 * point)) + row[3]);
  }

  /** @param {number[]} place @param {number} reach @returns {number} The nearest visible point, or -1. In space, it is the foremost of those under the place. */
  nearest([px, py], reach) {
    const under = this.camera.flat ? 0 : 3 ** 2;
    let [least, foremost, found] = [reach ** 2, Infinity, -1];
    this.each((i, x, y, depth) => {
      const square = Math.max((x - px) ** 2 + (y - py) ** 2, under);
      if (square < least || (square === least && depth < foremost)) [least, foremost, found] = [square, depth, i];
    });
    return found;
  }

  /** @param {number} point @returns {string[][]} Names and values: its row's, or its coordinates and classes. */
  facts(point) {
    if (this.inspector) return this.inspector.rows.facts(point);
    const { centre, unit } = this.payload;
    const digits = clamp(5 - Math.ceil(Math.log10(unit)), 2, 12);
    const coordinates = centre.map((v, axis) => ["xyz"[axis], (v + unit * this.positions[3 * point + axis]).toFixed(digits)]);
    return [...coordinates, ...this.layers.flatMap((l) => (l.classes ? [[l.name, l.classes[l.bytes[point]].name]] : []))];
  }

  /** Draws as many points as keep the motion smooth, and all of them once it stops. */
  moved() {
    this.frame ||= requestAnimationFrame((now) => {
      const elapsed = now - this.lastFrame;
      if (elapsed < 20) this.budget = Math.min(1.1 * this.budget, this.count);
      else if (elapsed > 45 && elapsed < 1000) this.budget = Math.max(0.7 * this.budget, 100000);
      this.frame = 0;
      this.lastFrame = now;
      const count = Math.min(Math.ceil(this.budget), this.count);
      this.draw(count);
      clearTimeout(this.rest);
      this.rest = setTimeout(() => {
        if (this.frame) return;
        this.lastFrame = -Infinity;
        if (count < this.count) this.draw();
      }, 200);
    });
  }

  /** Makes the nearest visible point under a place the camera's target. @param {number} x @param {number} y */
  centreOn(x, y) {
    const { clientWidth, clientHeight } = this.camera.canvas;
    const point = this.nearest([x + clientWidth / 2, y + clientHeight / 2], 8);
    if (point >= 0) this.camera.target = /** @type {Vector} */ ([...this.positions.subarray(3 * point, 3 * point + 3)]);
    this.draw();
  }
}

try {
  const canvas = /** @type {HTMLCanvasElement} */ (byId("view"));
  const gl = canvas.getContext("webgl2", { antialias: false, depth: false, preserveDrawingBuffer: true });
  if (!gl) throw new Error("This page needs WebGL 2. Turn on graphics acceleration in the browser's settings, or try another browser.");
  new Page(JSON.parse(byId("payload").textContent ?? ""), canvas, gl);
} catch (error) {
  showMessage(error instanceof Error ? error.message : String(error));
}
