// Where tagged data flows, and what nothing reads.

import { picture } from "../graph/picture.js";
import { view } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { link } from "../lib/links.js";
import { blocks } from "../parts/blocks.js";
import { page } from "../parts/elements.js";

export async function tagPage({ name: tag }) {
  const [answer, setting] = await Promise.all([view("tagged", { tag }), view("estate")]);
  const marks = answer.graph.roots.map((node) => ({ node, tone: "accent", word: "tagged" }));
  return page(`Where ${tag} flows`, null, h("div.card", picture(answer.graph, marks, setting)), h("div.card", blocks(answer.blocks)));
}

export async function unusedPage({ query: { days = "30" } }) {
  const chip = (one) => h("a.chip", { href: link("unused", "", { days: one }), "aria-current": one === days && "true" }, `${one} days`);
  return page("Unused", "Tables and columns that nothing has read",
    h("div.chips", ["7", "30", "90"].map(chip)),
    h("div.card", blocks(await view("unused", { days }))));
}
