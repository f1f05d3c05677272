// A surface that pans and zooms, by mouse, touch and keyboard.

import { h } from "../lib/dom.js";
import { iconButton } from "../parts/elements.js";

const [SMALLEST, LARGEST, LEGIBLE] = [0.15, 2, 0.7];
const MARGIN = 36;
const DRAG_PIXELS = 4;
const ARROWS = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] };

export class Canvas {
  #x = 0;
  #y = 0;
  #scale = 1;
  #pointers = new Map();
  #framed = null;
  /** All that is drawn, as {left, top, right, bottom}. */
  bounds = null;

  /** Inside a page that scrolls, the wheel zooms only with Ctrl held. */
  constructor({ inPage }) {
    this.world = h("div.world");
    const label = "Lineage graph. Arrow keys pan, plus and minus zoom, 0 fits.";
    this.element = h("div.canvas", { tabindex: 0, role: "group", "aria-label": label, class: inPage && "in-page" },
      this.world,
      h("div.zoom",
        iconButton("plus", "Zoom in", () => this.#zoom(1.25)),
        iconButton("minus", "Zoom out", () => this.#zoom(0.8)),
        iconButton("fit", "Fit to the window", () => this.frame(this.bounds))));
    const on = (name, handle) => this.element.addEventListener(name, handle, { passive: false });
    on("pointerdown", (event) => this.#pointers.set(event.pointerId, event));
    on("pointermove", (event) => this.#drag(event));
    for (const name of ["pointerup", "pointercancel", "pointerleave"]) on(name, (event) => this.#pointers.delete(event.pointerId));
    on("wheel", (event) => (!inPage || event.ctrlKey) && this.#wheel(event));
    on("keydown", (event) => this.#key(event));
    this.world.addEventListener("focusin", ({ target }) => target.matches(":focus-visible") && this.#reveal(target));
    // Until the user moves the view, it follows the element's size, which is unknown before it is in the page.
    new ResizeObserver(() => this.#framed && this.frame(...this.#framed)).observe(this.element);
  }

  /** Shows `area` whole. Where that would be too small to read, it shows the part around `focus`, if given. */
  frame(area, focus) {
    const { clientWidth: width, clientHeight: height } = this.element;
    const fitting = Math.min((width - 2 * MARGIN) / (area.right - area.left), (height - 3 * MARGIN) / (area.bottom - area.top));
    this.#scale = Math.min(1, Math.max(fitting, focus ? LEGIBLE : SMALLEST));
    const place = (room, low, high) => {
      const centred = (part) => room / 2 - (this.#scale * (part[low] + part[high])) / 2;
      if (!focus || this.#scale * (area[high] - area[low]) <= room - MARGIN) return centred(area);
      return Math.min(MARGIN - this.#scale * area[low], Math.max(room - MARGIN - this.#scale * area[high], centred(focus)));
    };
    this.#move(place(width, "left", "right") - this.#x, place(height, "top", "bottom") - this.#y);
    this.#framed = [area, focus];
  }

  /** Moves the view with something that has moved in the drawing, so that it seems to stay. */
  follow(dx, dy) {
    this.#move(-dx * this.#scale, -dy * this.#scale);
  }

  #move(dx, dy) {
    this.#framed = null;
    this.#x += dx;
    this.#y += dy;
    this.world.style.transform = `translate(${this.#x}px, ${this.#y}px) scale(${this.#scale})`;
    this.element.style.backgroundPosition = `${this.#x}px ${this.#y}px`;
  }

  #zoom(factor, at) {
    const { left, top, width, height } = this.element.getBoundingClientRect();
    const [x, y] = at ? [at.clientX - left, at.clientY - top] : [width / 2, height / 2];
    const change = Math.min(LARGEST, Math.max(SMALLEST, this.#scale * factor)) / this.#scale;
    this.#scale *= change;
    this.#move((x - this.#x) * (1 - change), (y - this.#y) * (1 - change));
  }

  #wheel(event) {
    event.preventDefault();
    this.#move(-event.deltaX, 0);
    this.#zoom(Math.exp(-Math.max(-40, Math.min(40, event.deltaY)) / 200), event);
  }

  #drag(event) {
    const last = this.#pointers.get(event.pointerId);
    if (!last) return;
    const apart = (one, other) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY);
    if (!this.element.hasPointerCapture(event.pointerId)) {
      if (apart(event, last) < DRAG_PIXELS) return;
      // From here on the pointer is the canvas's, so a drag that began on a button is no click.
      this.element.setPointerCapture(event.pointerId);
    }
    this.#pointers.set(event.pointerId, event);
    const other = [...this.#pointers.values()].find((one) => one !== event);
    if (other) this.#zoom(apart(event, other) / (apart(last, other) || 1), other);
    else this.#move(event.clientX - last.clientX, event.clientY - last.clientY);
  }

  #key(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in ARROWS) this.#move(...ARROWS[event.key]);
    else if (event.key === "+" || event.key === "=") this.#zoom(1.25);
    else if (event.key === "-") this.#zoom(0.8);
    else if (event.key === "0") this.frame(this.bounds);
    else return;
    event.preventDefault();
  }

  #reveal(target) {
    const [inner, outer] = [target.getBoundingClientRect(), this.element.getBoundingClientRect()];
    const outside = (low, high) => Math.max(0, outer[low] + MARGIN - inner[low]) || Math.min(0, outer[high] - MARGIN - inner[high]);
    this.#move(outside("left", "right"), outside("top", "bottom"));
  }
}
