// The frame around a graph: its canvas, its legend, a bar for messages and a panel for details.

import { fill, h } from "../lib/dom.js";
import { iconButton } from "../parts/elements.js";
import { legend } from "./drawing.js";

export class Stage {
  #panel = h("aside.panel", { hidden: true, tabindex: -1, "aria-label": "Details" });
  #bar = h("div.bar", { role: "status" });

  constructor(canvas, onClose = () => {}) {
    this.close = () => {
      this.hidePanel();
      onClose();
      canvas.element.focus({ preventScroll: true });
    };
    const onkeydown = ({ key }) => key === "Escape" && this.close();
    this.element = h("div.stage", { onkeydown }, h("div.surface", this.#bar, canvas.element, legend()), this.#panel);
  }

  say(...message) {
    fill(this.#bar, message);
  }

  showPanel(title, body) {
    fill(this.#panel, h("header", h("h2", title), iconButton("close", "Close the panel", this.close)), body);
    this.#panel.hidden = false;
    this.#panel.scrollTop = 0;
    this.#panel.focus({ preventScroll: true });
  }

  hidePanel() {
    this.#panel.hidden = true;
  }
}
