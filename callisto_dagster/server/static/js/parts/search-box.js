// The search box at the top of every page: suggestions as you type, and `/` to get to it.

import { api } from "../lib/api.js";
import { fill, h, submitted } from "../lib/dom.js";
import { inWords, placeOf, splitName } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { datasetLink, jobLink, link } from "../lib/links.js";
import { badge, named, prose } from "./elements.js";

const PAUSE_MS = 150;

export const matchKind = ({ what, detail }) => (what === "dataset" ? detail : what);

export function matchRow(match, ...aside) {
  const { what, name, namespace, column } = match;
  const href = what === "job" ? jobLink(match) : datasetLink(match, { column });
  return h("a.row", { href }, named(matchKind(match), column ?? splitName(name)[1], column ? `${namespace} / ${name}` : placeOf(match)), aside);
}

function suggestion(match) {
  const how = match.matched === "similar" ? "similar name" : `by ${match.matched}`;
  return matchRow(match, match.matched !== "name" && badge(how, "accent"), badge(inWords(matchKind(match))));
}

export function searchBox() {
  const options = h("div.suggestions", { id: "suggestions", role: "listbox", hidden: true });
  const input = h("input", {
    type: "search", role: "combobox", autocomplete: "off", spellcheck: "false",
    placeholder: "Search datasets, columns and jobs", "aria-label": "Search",
    "aria-controls": "suggestions", "aria-expanded": "false",
  });
  let timer;
  const chosen = () => options.querySelector("[aria-selected=true]");

  function offer(rows) {
    fill(options, rows).hidden = !rows;
    input.ariaExpanded = String(Boolean(rows));
    input.removeAttribute("aria-activedescendant");
    options.querySelectorAll("a").forEach((row, index) => Object.assign(row, { id: `option-${index}`, role: "option", tabIndex: -1 }));
  }

  async function suggest() {
    const text = input.value.trim();
    if (!text) return offer(null);
    const rows = await api("search", { text, limit: 8 }).then(
      ({ matches }) => (matches.length ? matches.map(suggestion) : h("p.note", "Nothing matches.")),
      (error) => (error.status === 401 ? h("a.row", { href: link("search", "", { q: text }) }, "Sign in to search") : h("p.note", prose(error.message))));
    if (text === input.value.trim() && document.activeElement === input) offer(rows);
  }

  function move(by) {
    const rows = [...options.querySelectorAll("a")];
    const next = rows.at(chosen() ? (rows.indexOf(chosen()) + by) % rows.length : Math.min(by, 0));
    for (const row of rows) row.ariaSelected = String(row === next);
    if (next) input.setAttribute("aria-activedescendant", next.id);
  }

  function go(href) {
    input.value = "";
    input.blur();
    location.hash = href;
  }

  input.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(suggest, PAUSE_MS);
  });
  input.addEventListener("blur", () => offer(null));
  input.addEventListener("keydown", (event) => {
    if (event.key === "Escape") input.blur();
    if (event.key !== "ArrowDown" && event.key !== "ArrowUp") return;
    event.preventDefault();
    move(event.key === "ArrowDown" ? 1 : -1);
  });
  // The input must keep the focus, or the list would close before the click lands.
  options.addEventListener("mousedown", (event) => event.preventDefault());
  options.addEventListener("click", ({ target }) => target.closest("a") && go(target.closest("a").getAttribute("href")));
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
    event.preventDefault();
    input.focus();
  });
  const onsubmit = submitted(() => go(chosen()?.getAttribute("href") ?? link("search", "", { q: input.value.trim() })));
  return h("form.search", { role: "search", onsubmit }, icon("search"), input, h("kbd", "/"), options);
}
