/** @param {string[][]} facts Names and values. @returns {HTMLElement[]} The children of a dl. */
const definitions = (facts) => facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value.slice(0, 200))]);

/** A press that moves less than this, in CSS pixels, is a click or a tap. */
const slip = 10;

/** Tells what the point under the pointer is. */
class Tooltip {
  point = -1;
  frame = 0;
  /** Where the only pointer went down, while it has stayed near there. @type {number[] | undefined} */
  press;

  /** @param {Page} page @param {(point: number) => void} tapped Takes -1 for a tap on no point. */
  constructor(page, tapped) {
    this.page = page;
    const { camera } = page;
    camera.canvas.addEventListener("pointerdown", (e) => (this.press = e.button === 0 && !page.isPinched() ? camera.placeOf(e) : undefined));
    addEventListener("pointermove", (e) => {
      const [x, y] = camera.placeOf(e);
      if (this.press && Math.hypot(x - this.press[0], y - this.press[1]) >= slip) this.press = undefined;
      cancelAnimationFrame(this.frame);
      this.frame = requestAnimationFrame(() => this.show(e.target === camera.canvas && e.buttons === 0 ? page.nearest([x, y], 12) : -1));
    });
    addEventListener("pointerup", (e) => {
      if (!this.press) return;
      this.press = undefined;
      cancelAnimationFrame(this.frame);
      this.show(page.nearest(camera.placeOf(e), e.pointerType === "touch" ? 24 : 12));
      tapped(this.point);
    });
    addEventListener("pointercancel", () => (this.press = undefined));
    camera.canvas.addEventListener("pointerleave", (e) => e.pointerType === "touch" || this.show(-1));
    camera.canvas.addEventListener("wheel", () => this.show(-1), { passive: true });
    addEventListener("keydown", () => this.show(-1), { capture: true });
  }

  /** @param {number} point Or -1 for none. */
  show(point) {
    const [tip, { page }] = [byId("tip"), this];
    this.point = point;
    tip.hidden = point < 0;
    if (point >= 0) {
      const [[x, y], { clientWidth, clientHeight }] = [page.placeOf(point), page.camera.canvas];
      tip.replaceChildren(...definitions(page.facts(point).slice(0, 15)));
      const fits = x + 16 + tip.offsetWidth < clientWidth;
      tip.style.left = `${Math.max(fits ? x + 14 : x - 14 - tip.offsetWidth, 0)}px`;
      tip.style.top = `${clamp(y + 14, 0, clientHeight - tip.offsetHeight)}px`;
    }
    page.annotate();
  }
}
