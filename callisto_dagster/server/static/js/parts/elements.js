// The small pieces that pages are made of.

import { fill, h } from "../lib/dom.js";
import { count, inWords, splitName } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { datasetLink, jobLink } from "../lib/links.js";

const ROWS_AT_A_TIME = 50;
// A name that holds a backtick has a longer fence and a space, as in Markdown.
const SPAN = /(``+ .+? ``+|(?<!\w)`.*?`(?![\w`]))/s;
const FENCES = /^``+ | ``+$|^`|`$/g;

/** A sentence from the server, whose names are between backticks. */
export const prose = (text) =>
  text.split(SPAN).map((part, index) => (index % 2 ? h("code", part.replace(FENCES, "")) : part));

export const badge = (text, tone) => h("span.badge", { class: tone }, text);
export const muted = (text) => h("span.muted", text);
export const kindIcon = (kind) => h("span.kind", { "data-kind": kind }, icon(kind));
export const jobAnchor = (job, parameters) => h("a", { href: jobLink(job, parameters) }, job.name);

export function iconButton(name, label, onclick) {
  return h("button.icon-button", { type: "button", title: label, "aria-label": label, onclick }, icon(name));
}

/** Addresses come from users' data, so anything but a web address stays text. */
export function outside(url, text) {
  return /^https?:\/\//i.test(url ?? "") ? h("a", { href: url, rel: "noreferrer", target: "_blank" }, text) : text;
}

export function page(title, about, ...body) {
  return h("div.page", h("header.page-head", h("h1", title), about && h("p.muted", about)), body);
}

/** The heading of one dataset or job. */
export function subject({ namespace, name }, kind, ...badges) {
  const [place, own] = splitName(name);
  return h("header.subject", kindIcon(kind),
    h("div", h("p.muted", [namespace, place].filter(Boolean).join(" / ")), h("h1", own)),
    h("div.badges", badges));
}

export function card(title, body, action) {
  return h("section.card", h("header", h("h2", title), action), body);
}

/** Pairs of a label and a value. Those with no value are left out. */
export function facts(...pairs) {
  const known = pairs.filter(([, value]) => value && value.length !== 0);
  return h("dl.facts", known.map(([label, value]) => h("div", h("dt", label), h("dd", value))));
}

/** What a row of a list shows of a dataset, a column or a job. */
export function named(kind, title, about) {
  return [kindIcon(kind), h("span.names", h("strong", title), h("span.muted", about))];
}

export function datasetRow(dataset, aside = badge(inWords(dataset.kind))) {
  const [place, own] = splitName(dataset.name);
  return h("a.row", { href: datasetLink(dataset) }, named(dataset.kind, own, place || dataset.namespace), aside);
}

/** Draws items into `holder` some at a time, so that a long list costs no more than a short one. */
export function paged(holder, items, draw) {
  const more = h("button.more", { type: "button", onclick: () => grow() });
  function grow() {
    const shown = holder.childElementCount;
    holder.append(...items.slice(shown, shown + ROWS_AT_A_TIME).map(draw));
    more.textContent = `Show more (${count(items.length - holder.childElementCount)} left)`;
    more.hidden = holder.childElementCount === items.length;
  }
  grow();
  return more;
}

export function list(items, draw) {
  const rows = h("div.rows");
  return [rows, paged(rows, items, draw)];
}

/** A list with a box that narrows it, once it is long. */
export function filteredList(items, textOf, draw) {
  const shown = h("div", list(items, draw));
  const narrow = ({ target }) => {
    const found = items.filter((item) => textOf(item).toLowerCase().includes(target.value.trim().toLowerCase()));
    fill(shown, found.length ? list(found, draw) : h("p.note", "Nothing matches."));
  };
  const label = `Filter ${count(items.length)} names`;
  return [items.length > 12 && h("input.filter", { type: "search", placeholder: label, "aria-label": label, oninput: narrow }), shown];
}

/** Columns from `worded` on hold numbers. */
export function table(headers, items, cells, worded = headers.length) {
  const side = (index) => ({ class: index >= worded && "number" });
  const head = h("thead", h("tr", headers.map((header, index) => h("th", side(index), header))));
  const body = h("tbody");
  const more = paged(body, items, (item) => h("tr", cells(item).map((cell, index) => h("td", { ...side(index), "data-label": head.rows[0].cells[index].textContent }, h("div", cell)))));
  return h("div.table", h("div.scrolls", h("table", head, body)), more);
}
