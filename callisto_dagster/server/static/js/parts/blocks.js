// Draws the blocks that the server words its answers in (render/formats/document_json.py).

import { h } from "../lib/dom.js";
import { badge, outside, prose, table } from "./elements.js";

const EFFECTS = { Fails: "fails", Blocked: "risk", "May break": "risk", Removed: "risk" };

const DRAW = {
  paragraph: (block) => h("p", words(block.words)),
  bullets: (block) => h("ul", block.items.map((item) => h("li", words(item)))),
  grid: (block) => table(block.headers.map(prose), block.rows, (row) => cells(block.headers, row), block.worded ?? undefined),
  fold: (block) => h("details", h("summary", prose(block.title)), blocks(block.blocks)),
};

export const blocks = (items) => h("div.blocks", items.map((block) => DRAW[block.type](block)));

function cells(headers, row) {
  const effect = (pieces) => pieces.map(({ text }) => badge(text, EFFECTS[text]));
  return row.map((cell, index) => (headers[index] === "Effect" ? effect(cell) : words(cell)));
}

function words(pieces) {
  return pieces.map(({ text, code, strong, url }) => {
    const inner = code ? h("code", text) : text;
    return outside(url, strong ? h("strong", inner) : inner);
  });
}
