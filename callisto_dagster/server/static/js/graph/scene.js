// Decides what the interactive graph shows: which rows each card has, and what is lit or dimmed.

import { count, plural } from "../lib/format.js";
import { fullName } from "../lib/links.js";
import { shortcuts } from "./choosing.js";
import { asLines, endKey } from "./drawing.js";
import { SIDES } from "./lineage.js";

export const MOST_ROWS = 16;

/** `state` is {root, unmapped, visible, tables, isOpen, trail, card, line}. The user has chosen the last three. */
export function scene(lineage, state) {
  const { visible, tables } = state;
  const followed = state.trail && [...state.trail.edges, ...shortcuts(state.trail.paths, visible)];
  const lit = followed ?? (state.card ? pathThrough(state.card, tables) : null);
  const pair = (edge) => `${fullName(edge.from)}\n${fullName(edge.to)}`;
  const litPairs = new Set(lit?.map(pair));
  const lines = [
    ...asLines(tables.filter((edge) => !litPairs.has(pair(edge)))).map((line) => ({ ...line, dim: Boolean(lit) })),
    ...asLines(lit ?? []).map((line) => ({ ...line, lit: true })),
  ].map((line) => ({ ...line, selected: line.key === state.line }));
  const litEnds = [...(state.trail ? [state.trail.start] : []), ...(lit ?? []).flatMap((edge) => [edge.from, edge.to])];
  const endsIn = Map.groupBy(litEnds, fullName);
  const drawn = lines
    .filter(({ edges: [edge] }) => !edge.skipped)
    .map(({ edges: [edge] }) => [fullName(edge.from), fullName(edge.to)])
    .filter(([from, to]) => from !== to && visible.has(from) && visible.has(to));
  const cards = [...visible].map((key) => {
    const dataset = lineage.dataset(key);
    const onTrail = new Set((endsIn.get(key) ?? []).map((end) => end.column).filter(Boolean).sort());
    return {
      dataset,
      ...rowsOf(lineage, key, onTrail, state),
      root: key === state.root,
      selected: key === state.card,
      dim: Boolean(lit) && !endsIn.has(key) && key !== state.card,
      unmapped: state.unmapped.includes(dataset.namespace),
      handles: SIDES
        .map((side) => ({ side, hidden: lineage.neighbourCount(key, side) - drawnNeighbours(key, side, drawn) }))
        .filter(({ hidden }) => hidden > 0),
    };
  });
  return { cards, lines };
}

function drawnNeighbours(key, side, pairs) {
  const [near, far] = side === "upstream" ? [1, 0] : [0, 1];
  return new Set(pairs.filter((pair) => pair[near] === key).map((pair) => pair[far])).size;
}

function rowsOf(lineage, key, onTrail, { isOpen, trail }) {
  const listed = lineage.columns(key);
  const types = new Map(listed?.map(({ column, type }) => [column, type]));
  const all = [...new Set([...(isOpen(key) ? types.keys() : []), ...onTrail])];
  const kept = new Set([...new Set([...onTrail, ...all])].slice(0, MOST_ROWS));
  const rows = all.filter((column) => kept.has(column)).map((column) => ({
    column,
    type: types.get(column),
    lit: onTrail.has(column),
    selected: trail && endKey(trail.start) === endKey({ ...lineage.dataset(key), column }),
  }));
  if (listed?.length === 0) return { rows, footer: { text: "No columns are known", icon: "minus" } };
  if (!isOpen(key)) return { rows, footer: { text: listed ? plural(listed.length, "column") : "Columns", icon: "down" } };
  const left = all.length - rows.length;
  return { rows, footer: left ? { text: `${count(left)} more columns`, icon: "arrow" } : { text: "Hide columns", icon: "up" } };
}

/** The edges that lead to a dataset, and those that lead on from it. */
function pathThrough(key, edges) {
  return [["from", "to"], ["to", "from"]].flatMap(([near, far]) => {
    const leaving = Map.groupBy(edges, (edge) => fullName(edge[near]));
    const reached = new Set([key]);
    for (const one of reached) for (const edge of leaving.get(one) ?? []) reached.add(fullName(edge[far]));
    return [...reached].flatMap((one) => leaving.get(one) ?? []);
  });
}
