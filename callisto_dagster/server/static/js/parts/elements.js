// The small pieces that pages are made of.

import { h } from "../lib/dom.js";
import { dottedName, placeOf, splitName } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { datasetLink, jobLink, link, reportLink } from "../lib/links.js";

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
export const nodeAnchor = (node) => h("a", { href: datasetLink(node, { column: node.column }), title: node.namespace }, dottedName(node));
export const pullAnchor = ({ repository, pull_request: number }) => number && h("a", { href: reportLink(repository, number) }, `#${number}`);
export const tagBadge = (tag) => h("a.badge.accent", { href: link("tags", tag) }, tag);

export function iconButton(name, label, onclick) {
  return h("button.icon-button", { type: "button", title: label, "aria-label": label, "data-id": label, onclick }, icon(name));
}

/** Addresses come from users' data, so anything but a web address stays text. */
export function outside(url, text) {
  return /^https?:\/\//i.test(url ?? "") ? h("a", { href: url, rel: "noreferrer", target: "_blank" }, text) : text;
}

export function page(title, about, ...body) {
  return h("div.page", h("header.page-head", h("h1", title), about && h("p.muted", about)), body);
}

/** The heading of one dataset or job. */
export function subject(thing, kind, ...badges) {
  return h("header.subject", kindIcon(kind),
    h("div", h("p.muted", placeOf(thing)), h("h1", splitName(thing.name)[1])),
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

export function datasetRow(dataset, aside, parameters) {
  return h("a.row", { href: datasetLink(dataset, parameters) }, named(dataset.kind, splitName(dataset.name)[1], placeOf(dataset)), aside);
}

/** A link among several, one of which is the page on show. It keeps the focus when that is drawn. */
export function choice(selector, label, href, isCurrent) {
  return h(selector, { href, "data-id": `choice ${label}`, "aria-current": isCurrent && "page" }, label);
}
