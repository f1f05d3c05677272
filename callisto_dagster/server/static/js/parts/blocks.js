// Draws the blocks that the server words its answers in (render/document_json.py).

import { h } from "../lib/dom.js";
import { outside, prose, table } from "./elements.js";

const DRAW = {
  paragraph: (block) => h("p", words(block.words)),
  bullets: (block) => h("ul", block.items.map((item) => h("li", words(item)))),
  grid: (block) => table(block.headers.map(prose), block.rows, (row) => row.map(words), block.worded ?? undefined),
  fold: (block) => h("details", h("summary", prose(block.title)), blocks(block.blocks)),
};

export const blocks = (items) => h("div.blocks", items.map((block) => DRAW[block.type](block)));

function words(pieces) {
  return pieces.map(({ text, code, strong, url }) => {
    const inner = code ? h("code", text) : text;
    return outside(url, strong ? h("strong", inner) : inner);
  });
}
