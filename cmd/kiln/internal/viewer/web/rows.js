/**
 * @typedef {object} RowsPayload What a map's points stand for. Binary parts are base64, in the points' order.
 * @property {string} numbers A uint32 for each point: its row, from 1.
 * @property {string[]} axes Their names.
 * @property {string} values A float32 for each point and axis.
 * @property {{name: string, texts: string[], width: 1 | 4, codes: string}[]} columns A code is an index into the texts.
 * @property {string} neighbors The same number of int32 for each point: its nearest in the table, or -1.
 * @property {{name: string, position: number}[][]} names For each layer and class, the point that its name stands on.
 */

/** Quotes a cell, and keeps a spreadsheet from taking it for a formula. @param {string} text */
function csvCell(text) {
  if (/^[=+\-@\t\r]/.test(text) && !/^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$/.test(text)) text = `'${text}`;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** The shortest decimal that gives a float32 back. @param {number} v */
function shortest(v) {
  for (let digits = 6; ; digits++) {
    const text = Number(v.toPrecision(digits));
    if (digits === 9 || Math.fround(text) === v) return String(text);
  }
}

/** Text as it is searched: without case or accents. @param {string} text */
const folded = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

/** The rows of a table, by point. */
class Rows {
  /** @param {RowsPayload} payload */
  constructor(payload) {
    this.payload = payload;
    this.numbers = new Uint32Array(decode(payload.numbers).buffer);
    this.values = new Float32Array(decode(payload.values).buffer);
    this.nearest = new Int32Array(decode(payload.neighbors).buffer);
    this.codes = payload.columns.map((c) => (c.width === 1 ? decode(c.codes) : new Uint32Array(decode(c.codes).buffer)));
  }

  /** @param {number} point @returns {string[]} */
  texts(point) {
    return this.payload.columns.map((c, j) => c.texts[this.codes[j][point]]);
  }

  /** @param {number} point @returns {string[][]} Its row's number, how many rows share its place, and its text. */
  facts(point) {
    const others = this.equal(point).length - 1;
    const under = others > 0 ? [["under it", counted(others, "equal row")]] : [];
    return [["row", String(this.numbers[point])], ...under, ...this.texts(point).map((text, j) => [this.payload.columns[j].name, text])];
  }

  /** @param {number} point @returns {number[]} The points with its position, itself included. Equal rows have one. */
  equal(point) {
    const [{ values }, width, found] = [this, this.payload.axes.length, /** @type {number[]} */ ([])];
    const own = values.subarray(point * width, (point + 1) * width);
    for (let at = 0; at < values.length; at += width) {
      if (values[at] === own[0] && own.every((v, axis) => v === values[at + axis])) found.push(at / width);
    }
    return found;
  }

  /** @param {number} point @returns {number[]} */
  neighbors(point) {
    const k = this.nearest.length / this.numbers.length;
    return [...this.nearest.subarray(point * k, (point + 1) * k)].filter((other) => other >= 0);
  }

  /** @param {number[]} points @returns {number[]} Those, in the order of the table. */
  inOrder(points) {
    return points.sort((a, b) => this.numbers[a] - this.numbers[b]);
  }

  /** @param {string} query @returns {number[]} The row with that number, and then those with that text in a column. */
  find(query) {
    const isNumber = /^\d+$/.test(query);
    const numbered = isNumber ? this.numbers.indexOf(Number(query)) : -1;
    const wanted = folded(query);
    /** A number is not found inside a longer one. @param {string} text */
    const has = (text) => (isNumber ? text.split(/[^\d.,]+/) : folded(text)).includes(wanted);
    const matches = this.payload.columns.map((c) => c.texts.map(has));
    const found = [];
    for (let i = 0; i < this.numbers.length; i++) {
      if (i !== numbered && matches.some((byCode, j) => byCode[this.codes[j][i]])) found.push(i);
    }
    return [...(numbered < 0 ? [] : [numbered]), ...this.inOrder(found)];
  }

  /** @param {number[]} points @returns {string[]} Their lines, after the mark by which Excel knows UTF-8. */
  csv(points) {
    const { columns, axes } = this.payload;
    const header = ["row", ...columns.map((c) => c.name), ...axes];
    const lines = this.inOrder(points).map((i) => [String(this.numbers[i]), ...this.texts(i), ...axes.map((_, axis) => shortest(this.values[i * axes.length + axis]))]);
    return ["\uFEFF", ...[header, ...lines].map((cells) => `${cells.map(csvCell)}\n`)];
  }
}
