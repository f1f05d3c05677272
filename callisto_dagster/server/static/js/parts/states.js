// What is shown while something loads, when there is nothing, and when it fails.

import { fill, h, refill } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { prose } from "./elements.js";
import { signInForm } from "./sign-in.js";

export const loading = () => h("div.loading", { role: "status", "aria-label": "Loading" }, h("i"), h("i"), h("i"));

export function empty(title, advice = "", symbol = "search") {
  return h("div.state", icon(symbol), h("strong", title), h("p", prose(advice)));
}

/** For a page that has nothing to say until lineage is loaded. `estate` is what every page is given. */
export function nothingYet(title, estate, symbol = "table") {
  const advice = estate.events_waiting
    ? "Events have arrived. Run `callisto refresh` to load them."
    : "Load events with `callisto ingest PATH`, or send them to this server and run `callisto refresh`. `callisto demo` builds a sample estate.";
  return empty(title, advice, symbol);
}

/** `onward` is a way on from an address that names nothing. */
export function failure(error, retry, onward) {
  if (error.status === 401) return signInForm(retry);
  const final = error.status === 400 || error.status === 404;
  const message = error.message.charAt(0).toUpperCase() + error.message.slice(1);
  return h("div.state.failed", { role: "alert" }, icon("alert"),
    h("strong", final ? "Nothing to show" : "This could not be loaded"),
    h("p", prose(message)),
    final ? onward : h("button.button", { type: "button", onclick: retry }, "Try again"));
}

/** An element that fills itself with what `draw` resolves to, so that one slow part holds up no other. */
export function later(draw) {
  const holder = h("div.later", { tabindex: -1 });
  const attempt = async () => {
    refill(holder, loading(), holder);
    fill(holder, await draw().catch((error) => failure(error, attempt)));
    holder.querySelector(".sign-in input")?.focus();
  };
  attempt();
  return holder;
}
