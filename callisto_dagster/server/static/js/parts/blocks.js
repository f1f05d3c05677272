// Draws the blocks that the server words its answers in (render/formats/document_json.py).

import { h } from "../lib/dom.js";
import { figureIn } from "../lib/format.js";
import { datasetLink, jobLink, reportLink } from "../lib/links.js";
import { copyableCode } from "./code.js";
import { badge, outside, prose } from "./elements.js";
import { list, table } from "./list.js";

export const EFFECTS = { Fails: "fails", Blocked: "risk", "May break": "risk", Removed: "risk" };
const MOST_BULLETS = 20;
const SHORT_CELL = 22;

const DRAW = {
  paragraph: (block) => h("p", words(block.words)),
  bullets,
  grid,
  code: (block) => copyableCode(block.text, block.language),
  fold: (block) => h("details", h("summary", prose(block.title)), blocks(block.blocks)),
};
const LINKS = {
  dataset: (named) => datasetLink(named, { column: named.column }),
  job: jobLink,
  pull_request: ({ namespace, name }) => reportLink(namespace, name),
};

export const blocks = (items) => h("div.blocks", items.map((block) => DRAW[block.type](block)));

const textOf = (pieces = []) => pieces.map(({ text }) => text).join("");

function bullets({ items }) {
  if (items.length <= MOST_BULLETS) return h("ul", items.map((item) => h("li", words(item))));
  return list("items", items, [{ label: "Item", value: textOf, cell: words }], { passing: true });
}

function grid({ headers, rows, worded }) {
  const columns = headers.map((label, at) => ({
    label,
    number: at >= (worded ?? headers.length),
    long: rows.some((row) => textOf(row[at]).length > SHORT_CELL),
    value: (row) => textOf(row[at]),
    sortBy: (row) => figureIn(textOf(row[at])),
    cell: (row) => (label === "Effect" ? row[at].map(({ text }) => badge(text, EFFECTS[text])) : words(row[at] ?? [])),
  }));
  const comparesVersions = headers.some((header) => /^v\d+, /.test(header));
  return comparesVersions ? table(rows, columns) : list("rows", rows, columns, { passing: true });
}

function words(pieces) {
  return pieces.map(({ text, code, strong, url, names }) => {
    const inner = code ? h("code", text) : text;
    const styled = strong ? h("strong", inner) : inner;
    return names && !url ? h("a", { href: LINKS[names.what](names) }, styled) : outside(url, styled);
  });
}
