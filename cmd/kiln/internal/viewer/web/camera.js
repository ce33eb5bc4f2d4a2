"use strict";

/** @typedef {[number, number, number]} Vector */

/** @param {ArrayLike<number>} a @param {ArrayLike<number>} b */
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];

/** @param {number} v @param {number} low @param {number} high */
const clamp = (v, low, high) => Math.min(Math.max(v, low), high);

/** An orthographic camera that orbits a target, with z upwards. */
class Camera {
  /** @type {Vector} */
  target = [0, 0, 0];
  yaw = 0;
  pitch = 0;
  zoom = 1;

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {Vector} extent Half the sides of the cloud's box.
   * @param {boolean} flat Whether the camera stays above, and pans where it would turn.
   */
  constructor(canvas, extent, flat) {
    this.flat = flat;
    this.canvas = canvas;
    this.extent = extent;
    /** Half the width and height that the box had when it was last framed. */
    this.frame = [1, 1];
    this.home();
  }

  home() {
    if (this.flat) this.look(0, Math.PI / 2);
    else this.look(-0.45, 0.7);
  }

  /** Frames the whole cloud from a direction. @param {number} yaw @param {number} pitch */
  look(yaw, pitch) {
    Object.assign(this, { yaw, pitch, zoom: 1, target: [0, 0, 0] });
    this.frame = this.axes().map((axis) => Math.max(dot(axis.map(Math.abs), this.extent), 0.01));
  }

  /** @returns {Vector[]} The directions right, up and away from the eye. */
  axes() {
    const [sy, cy] = [Math.sin(this.yaw), Math.cos(this.yaw)];
    const [sp, cp] = [Math.sin(this.pitch), Math.cos(this.pitch)];
    return [[cy, sy, 0], [-sy * sp, cy * sp, cp], [-sy * cp, cy * cp, -sp]];
  }

  /** @returns {number} CSS pixels for each unit of the cloud. */
  scale() {
    const { clientWidth, clientHeight } = this.canvas;
    return 0.46 * this.zoom * Math.min(clientWidth / this.frame[0], clientHeight / this.frame[1]);
  }

  /** @param {number} dx @param {number} dy In CSS pixels, as in the methods below. */
  turn(dx, dy) {
    if (this.flat) return this.pan(dx, dy);
    this.yaw -= dx / 180;
    this.pitch = clamp(this.pitch + dy / 180, -Math.PI / 2, Math.PI / 2);
  }

  /** @param {number} dx @param {number} dy */
  pan(dx, dy) {
    const [right, up] = this.axes();
    for (const i of [0, 1, 2]) this.target[i] += (up[i] * dy - right[i] * dx) / this.scale();
  }

  /** @returns {number[][]} The factors on a point's x, y, z and 1 that give its CSS pixels from the left and the top, and its depth. */
  projection() {
    const [scale, { clientWidth, clientHeight }] = [this.scale(), this.canvas];
    return this.axes().map((axis, i) => {
      const row = axis.map((v) => v * [scale, -scale, 1][i]);
      return [...row, [clientWidth / 2, clientHeight / 2, 0][i] - dot(row, this.target)];
    });
  }

  /** @param {MouseEvent} e @returns {number[]} Its CSS pixels from the left and the top. */
  placeOf(e) {
    const box = this.canvas.getBoundingClientRect();
    return [e.clientX - box.left, e.clientY - box.top];
  }

  /** Zooms about a place measured from the centre. @param {number} factor */
  magnify(factor, x = 0, y = 0) {
    this.pan(-x, -y);
    this.zoom = clamp(this.zoom * factor, 0.05, 1e5);
    this.pan(x, y);
  }
}

/** @type {Record<string, number[]>} */
const arrows = { ArrowLeft: [-20, 0], ArrowRight: [20, 0], ArrowUp: [0, -20], ArrowDown: [0, 20] };

/** @param {KeyboardEvent} e @returns {boolean} Whether the key is for a box of text. */
const isTyping = (e) => e.target instanceof HTMLInputElement && e.target.type === "search";

/**
 * Moves the camera by mouse, touch and keys.
 * @param {Camera} camera
 * @param {() => void} moved
 * @param {(x: number, y: number) => void} pick Takes a double-click, measured from the centre.
 * @param {() => boolean} isTaken Whether a single pointer is doing something else.
 * @returns {Map<number, number[]>} The pointers that are down.
 */
function steer(camera, moved, pick, isTaken) {
  const canvas = camera.canvas;
  /** @type {Map<number, number[]>} */
  const pointers = new Map();
  /** @param {MouseEvent} e */
  const place = (e) => {
    const box = canvas.getBoundingClientRect();
    return [e.clientX - box.left - box.width / 2, e.clientY - box.top - box.height / 2];
  };

  canvas.addEventListener("pointerdown", (e) => pointers.set(e.pointerId, place(e)));
  addEventListener("pointerup", (e) => pointers.delete(e.pointerId));
  addEventListener("pointercancel", (e) => pointers.delete(e.pointerId));
  addEventListener("pointermove", (e) => {
    const before = pointers.get(e.pointerId);
    if (!before) return;
    const [x, y] = place(e);
    const [dx, dy] = [x - before[0], y - before[1]];
    const other = [...pointers].find(([id]) => id !== e.pointerId)?.[1];
    pointers.set(e.pointerId, [x, y]);
    if (other) {
      /** @param {number[]} p */
      const gap = (p) => Math.max(Math.hypot(p[0] - other[0], p[1] - other[1]), 1);
      camera.pan(dx / 2, dy / 2);
      camera.magnify(gap([x, y]) / gap(before), (x + other[0]) / 2, (y + other[1]) / 2);
    } else if (isTaken()) {
      return;
    } else if (e.shiftKey || e.buttons > 1) {
      camera.pan(dx, dy);
    } else {
      camera.turn(dx, dy);
    }
    moved();
  });
  canvas.addEventListener("contextmenu", (e) => e.preventDefault());
  canvas.addEventListener("dblclick", (e) => pick(place(e)[0], place(e)[1]));
  canvas.addEventListener("wheel", (e) => {
    e.preventDefault();
    const pixels = e.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? e.deltaY : 30 * e.deltaY;
    camera.magnify(Math.exp(-pixels / (e.ctrlKey ? 100 : 500)), ...place(e));
    moved();
  }, { passive: false });

  addEventListener("keydown", (e) => {
    const slider = e.target instanceof HTMLInputElement && e.target.type === "range";
    if (slider || isTyping(e) || e.defaultPrevented || e.ctrlKey || e.metaKey || e.altKey) return;
    const arrow = arrows[e.key];
    if (arrow && e.shiftKey) camera.pan(arrow[0], arrow[1]);
    else if (arrow) camera.turn(arrow[0], arrow[1]);
    else if (e.key === "+" || e.key === "=") camera.magnify(1.25);
    else if (e.key === "-") camera.magnify(0.8);
    else if (e.key === "Home") camera.home();
    else return;
    e.preventDefault();
    moved();
  });
  return pointers;
}
