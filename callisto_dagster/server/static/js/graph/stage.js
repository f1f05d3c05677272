// The frame around a graph: its canvas, its legend, a bar for messages and a panel for details.

import { fill, focusIn, h, refill } from "../lib/dom.js";
import { iconButton } from "../parts/elements.js";
import { legend } from "./drawing.js";

export class Stage {
  #panel = h("aside.panel", { hidden: true, tabindex: -1, "aria-label": "Details" });
  #bar = h("div.bar", { role: "status" });
  #refocusOpener = () => {};

  constructor(canvas, onClose = () => {}) {
    this.canvas = canvas;
    this.close = () => {
      if (this.#panel.hidden) return;
      this.hidePanel();
      onClose();
    };
    const onkeydown = ({ key }) => key === "Escape" && this.close();
    this.surface = h("div.surface", this.#bar, canvas.element, legend());
    this.element = h("div.stage", { onkeydown }, this.surface, this.#panel);
  }

  say(...message) {
    refill(this.#bar, message, this.canvas.element);
  }

  showPanel(title, body) {
    if (!this.#panel.contains(document.activeElement)) this.#refocusOpener = focusIn(this.surface);
    fill(this.#panel, h("header", h("h2", title), iconButton("close", "Close the panel", this.close)), body);
    this.#panel.hidden = false;
    this.#panel.scrollTop = 0;
    (this.#panel.querySelector("[data-focus]") ?? this.#panel).focus({ preventScroll: true });
  }

  /** The keyboard's focus returns to the control that opened the panel. */
  hidePanel() {
    const hadFocus = this.#panel.contains(document.activeElement) || document.activeElement === document.body;
    if (this.#panel.hidden) return;
    this.#panel.hidden = true;
    if (!hadFocus) return;
    this.canvas.element.focus({ preventScroll: true });
    this.#refocusOpener();
  }
}
