// A finished graph inside a page, such as a report's. Its cards lead to the interactive one.

import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { datasetLink, fullName } from "../lib/links.js";
import { muted } from "../parts/elements.js";
import { asLines, Drawing, endKey } from "./drawing.js";
import { linePanel, lineTitle } from "./panels.js";
import { MOST_ROWS } from "./scene.js";
import { Stage } from "./stage.js";

const MOST_CARDS = 60;

/** `marks` are {node, tone, word}. */
export function picture(graph, marks, estate) {
  const described = new Map(graph.datasets.map((dataset) => [fullName(dataset), dataset]));
  const marked = new Map(marks.map((mark) => [endKey(mark.node), mark]));
  const ends = Map.groupBy([...graph.roots, ...graph.edges.flatMap((edge) => [edge.from, edge.to])], fullName);
  const cards = [...ends].slice(0, MOST_CARDS).map(([key, nodes]) => {
    const { namespace, name } = nodes[0];
    const columns = [...new Set(nodes.map((node) => node.column).filter(Boolean))].slice(0, MOST_ROWS);
    return {
      dataset: described.get(key) ?? { namespace, name, kind: "table" },
      rows: columns.map((column) => ({ column, mark: marked.get(endKey({ namespace, name, column })) })),
      mark: nodes.some((node) => !node.column) ? marked.get(endKey({ namespace, name })) : null,
      unmapped: estate.unmapped.includes(namespace),
    };
  });
  const open = (dataset, column) => location.assign(datasetLink(dataset, { column }));
  const line = (chosen) => stage.showPanel(lineTitle(chosen), linePanel(chosen, estate.withholds_sql));
  const drawing = new Drawing({ card: open, column: open, line }, { inPage: true });
  const stage = new Stage(drawing.canvas);
  const keys = cards.map((card) => fullName(card.dataset));
  drawing.draw(cards, asLines(graph.edges));
  drawing.frame(keys, keys[0]);
  if (ends.size > cards.length) stage.say(muted(`The nearest ${cards.length} of ${count(ends.size)} datasets`));
  const { top, bottom } = drawing.canvas.bounds;
  return h("div.picture", { style: { height: `${Math.min(640, Math.max(280, bottom - top + 120))}px` } }, stage.element);
}
