// What is shown while something loads, when there is nothing, and when it fails.

import { fill, h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { prose } from "./elements.js";

export const loading = () => h("div.loading", { role: "status", "aria-label": "Loading" }, h("i"), h("i"), h("i"));

export function empty(title, advice = "", symbol = "search") {
  return h("div.state", icon(symbol), h("strong", title), h("p", prose(advice)));
}

export function failure(error, retry) {
  const final = error.status === 400 || error.status === 404;
  const message = error.message.charAt(0).toUpperCase() + error.message.slice(1);
  return h("div.state.failed", { role: "alert" }, icon("alert"),
    h("strong", final ? "Nothing to show" : "This could not be loaded"),
    h("p", prose(message)),
    !final && h("button.button", { type: "button", onclick: retry }, "Try again"));
}

/** An element that fills itself with what `draw` resolves to, so that one slow part holds up no other. */
export function later(draw) {
  const holder = h("div.later");
  const attempt = async () => {
    fill(holder, loading());
    fill(holder, await draw().catch((error) => failure(error, attempt)));
  };
  attempt();
  return holder;
}
