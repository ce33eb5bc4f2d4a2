/**
 * @typedef {object} Layer One colouring of the points.
 * @property {string} name
 * @property {"classes" | "ramp" | "rgb"} kind
 * @property {string} data Base64: three bytes for each point if the kind is rgb, else one.
 * @property {{name: string, color: Vector, count: number}[]} [classes]
 * @property {[number, number]} [range] The values at the ends of a ramp.
 * @property {[boolean, boolean]} [trimmed] Whether values lie beyond each of those.
 * @property {number} [missing] How many points of a ramp have no value.
 * @property {Vector[]} [ramp] Its colour for each byte. The last stands for no value.
 *
 * @typedef {Layer & {bytes: Uint8Array, hidden: Uint8Array}} LiveLayer
 */

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
const slider = (id) => /** @type {HTMLInputElement} */ (byId(id)).valueAsNumber;

/** @param {number} n */
const grouped = (n) => n.toLocaleString("en");

/** @param {number} n @param {string} noun */
const counted = (n, noun) => `${grouped(n)} ${noun}${n === 1 ? "" : "s"}`;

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
const palette = (layer) => (layer.ramp ?? layer.classes?.map((c) => c.color) ?? []).flat();

/** @param {Layer} layer @returns {{byte: number, name: string, color: Vector, count: number}[]} What can be hidden: its classes, or the points with no value. */
function entries(layer) {
  if (layer.ramp && layer.missing) return [{ byte: 255, name: "No value", color: layer.ramp[255], count: layer.missing }];
  return (layer.classes ?? []).map((c, byte) => ({ ...c, byte }));
}

/** @param {Layer} layer @returns {HTMLElement[]} */
function scale({ range, ramp, trimmed }) {
  if (!range) return [];
  const [low, high] = range;
  const digits = high > low ? clamp(3 - Math.ceil(Math.log10(high - low)), 0, 12) : 2;
  const bar = element("div", { className: "ramp" });
  bar.style.background = `linear-gradient(to right, ${ramp?.slice(0, -1).map((c) => `rgb(${c})`)})`;
  const ends = range.map((v, end) => element("span", {}, `${trimmed?.[end] ? ["≤ ", "≥ "][end] : ""}${v.toFixed(digits)}`));
  const note = trimmed?.includes(true) ? [element("p", { className: "note" }, "The scale is trimmed: the outermost half percent have its end's colour.")] : [];
  return [bar, element("p", { className: "ends" }, ...ends), ...note];
}

/** @param {LiveLayer} layer @param {() => void} changed @returns {HTMLElement[]} */
function legend(layer, changed) {
  return [...scale(layer), ...entries(layer).map(({ byte, name, color }) => {
    const box = element("input", { type: "checkbox", checked: !layer.hidden[byte] });
    box.style.color = `rgb(${color})`;
    box.addEventListener("change", () => {
      layer.hidden[byte] = Number(!box.checked);
      changed();
    });
    /** @param {MouseEvent} e */
    const ondblclick = (e) => {
      if (layer.ramp) return;
      layer.hidden.fill(1, 0, layer.classes?.length)[byte] = 0;
      for (const other of byId("legend").querySelectorAll("input")) other.checked = other === box;
      e.preventDefault();
      changed();
    };
    const title = layer.ramp ? "Click to hide" : "Click to hide; double-click to show only this";
    return element("label", { ondblclick, title }, box, element("span", {}, name), element("span", { className: "count" }));
  })];
}

/** Writes how many of each entry are drawn, and what hides the rest. @param {LiveLayer} layer @param {Uint32Array} drawn By byte. @param {LiveLayer[]} filters */
function recountLegend(layer, drawn, filters) {
  const cells = byId("legend").querySelectorAll(".count");
  entries(layer).forEach(({ byte, count }, i) => (cells[i].textContent = `${drawn[byte] < count ? `${grouped(drawn[byte])} of ` : ""}${grouped(count)}`));
  byId("filters").textContent = filters.map((filter) => {
    const [shown, hidden] = [0, 1].map((state) => entries(filter).filter((e) => filter.hidden[e.byte] === state).map((e) => e.name));
    const isOnly = shown.length > 0 && shown.length < hidden.length;
    const names = isOnly ? shown : hidden;
    return `${filter.name}: ${isOnly ? "only" : "without"} ${names.slice(0, 5).join(", ")}${names.length > 5 ? ` and ${names.length - 5} more` : ""}`;
  }).join("; ");
}
