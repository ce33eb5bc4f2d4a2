/**
 * @typedef {object} Layer One colouring of the points.
 * @property {string} name
 * @property {"classes" | "ramp" | "rgb"} kind
 * @property {string} data Base64: three bytes for each point if the kind is rgb, else one.
 * @property {{name: string, color: Vector, count: number}[]} [classes]
 * @property {[number, number]} [range] The values at the ends of a ramp.
 *
 * @typedef {object} Payload
 * @property {string} positions Base64: three float32 for each point, in random order.
 * @property {Vector} extent
 * @property {Layer[]} layers
 *
 * @typedef {Layer & {bytes: Uint8Array, hidden: Uint8Array}} LiveLayer
 */

const rampStops = [[70, 80, 180], [45, 150, 205], [70, 200, 160], [185, 222, 90], [250, 205, 80], [250, 130, 80]];

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
const slider = (id) => /** @type {HTMLInputElement} */ (byId(id)).valueAsNumber;

/** @param {number} n */
const grouped = (n) => n.toLocaleString("en");

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {object} properties
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** @param {string} text Empty to show none. */
function showMessage(text) {
  Object.assign(byId("message"), { textContent: text, hidden: !text });
}

/** @param {string} base64 */
function decode(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

/** @param {Layer} layer @returns {number[]} Red, green and blue for each value of a byte. */
function palette(layer) {
  if (layer.classes) return layer.classes.flatMap((c) => c.color);
  return Array.from({ length: 256 }, (_, i) => {
    const t = i / 256 * (rampStops.length - 1);
    const [from, to] = rampStops.slice(Math.floor(t));
    return from.map((v, channel) => v + (to[channel] - v) * (t % 1));
  }).flat();
}

/** @param {LiveLayer} layer @param {() => void} changed @returns {HTMLElement[]} */
function legend(layer, changed) {
  if (layer.range) {
    const [low, high] = layer.range;
    const digits = high > low ? clamp(3 - Math.ceil(Math.log10(high - low)), 0, 12) : 2;
    const bar = element("div", { className: "ramp" });
    bar.style.background = `linear-gradient(to right, ${rampStops.map((c) => `rgb(${c})`)})`;
    const ends = element("p", { className: "ends" });
    for (const v of layer.range) ends.append(element("span", {}, v.toFixed(digits)));
    return [bar, ends];
  }
  return (layer.classes ?? []).map(({ name, color, count }, i) => {
    const box = element("input", { type: "checkbox", checked: !layer.hidden[i] });
    box.style.color = `rgb(${color})`;
    box.addEventListener("change", () => {
      layer.hidden[i] = Number(!box.checked);
      changed();
    });
    return element("label", {}, box, element("span", {}, name), element("span", { className: "count" }, grouped(count)));
  });
}

/** Joins the data, the controls and the renderer. */
class Page {
  /** How many points are drawn while the view moves; it follows the frame rate. */
  budget = 1 << 20;
  frame = 0;
  lastFrame = 0;
  rest = 0;

  /** @param {Payload} payload @param {HTMLCanvasElement} canvas @param {WebGL2RenderingContext} gl */
  constructor(payload, canvas, gl) {
    this.positions = new Float32Array(decode(payload.positions).buffer);
    this.count = this.positions.length / 3;
    this.rgba = new Uint8Array(4 * this.count);
    /** @type {LiveLayer[]} */
    this.layers = payload.layers.map((l) => ({ ...l, bytes: decode(l.data), hidden: new Uint8Array(256) }));
    this.layer = this.layers[0];
    this.camera = new Camera(canvas, payload.extent);
    this.renderer = new Renderer(gl, this.positions);
    /** Of the two longest sides of the cloud's box, of which one is 2. */
    this.area = 4 * Math.max([...payload.extent].sort((a, b) => a - b)[1], 0.01);

    steer(this.camera, () => this.moved(), (x, y) => this.centreOn(x, y));
    byId("layers").append(...this.layers.map((l) => element("button", { onclick: () => this.choose(l) }, l.name)));
    const actions = {
      home: () => this.camera.home(),
      top: () => this.camera.look(0, Math.PI / 2),
      side: () => this.camera.look(0, 0),
    };
    for (const [id, act] of Object.entries(actions)) {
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
    addEventListener("resize", () => this.moved());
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
    let shown = 0;
    for (let i = 0; i < count; i++) {
      const at = 3 * (own ? i : layer.bytes[i]);
      let hidden = 0;
      for (const filter of filters) hidden |= filter.hidden[filter.bytes[i]];
      for (let channel = 0; channel < 3; channel++) rgba[4 * i + channel] = table[at + channel];
      rgba[4 * i + 3] = hidden ? 0 : 255;
      shown += 1 - hidden;
    }
    byId("status").textContent = `${shown < count ? `${grouped(shown)} of ` : ""}${grouped(count)} point${count === 1 ? "" : "s"}`;
    byId("all").hidden = shown === count;
    showMessage(count === 0 ? "There are no points to show." : "");
    this.renderer.paint(rgba);
    this.draw();
  }

  draw(count = this.count) {
    const spacing = Math.sqrt(this.area / Math.max(count, 1)) * this.camera.scale();
    const size = clamp(1.3 * spacing, 1.5, 9) * 2 ** slider("size");
    this.renderer.draw(this.camera, count, size, slider("shading"));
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
    const { camera, positions } = this;
    const [right, up, away] = camera.axes();
    const [scale, [tx, ty, tz]] = [camera.scale(), camera.target];
    let nearest = Infinity;
    for (let i = 0; i < this.count; i++) {
      const p = [positions[3 * i] - tx, positions[3 * i + 1] - ty, positions[3 * i + 2] - tz];
      const under = Math.abs(dot(p, right) * scale - x) < 6 && Math.abs(dot(p, up) * scale + y) < 6;
      if (under && this.rgba[4 * i + 3] && dot(p, away) < nearest) {
        nearest = dot(p, away);
        camera.target = [p[0] + tx, p[1] + ty, p[2] + tz];
      }
    }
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
