// The part of the lineage graph that has been fetched, and which of it is visible.

import { api, view } from "../lib/api.js";
import { fullName } from "../lib/links.js";

export const SIDES = ["upstream", "downstream"];

// Past these, neighbours wait behind a count, so that a hub with thousands stays readable.
const MOST_NEIGHBOURS = 8;
const MOST_AT_ONCE = 30;
const TRAIL_DEPTH = 12;

const ends = (edge, side) => (side === "upstream" ? [edge.to, edge.from] : [edge.from, edge.to]).map(fullName);

export class Lineage {
  /** By full name: {dataset, upstream, downstream}. A side is null until fetched, then its table edges. */
  #known = new Map();
  #shown = new Map();
  #counts = new Map();
  visible = new Set();

  constructor(shown) {
    this.#learn([shown.facts]);
    this.#shown.set(fullName(shown.facts), shown);
    this.visible.add(fullName(shown.facts));
  }

  dataset = (key) => this.#known.get(key).dataset;
  columns = (key) => this.#shown.get(key)?.columns;
  edges = (key, side) => this.#known.get(key)[side];
  neighbours = (key, side) => [...new Set((this.edges(key, side) ?? []).map((edge) => ends(edge, side)[1]))];
  neighbourCount = (key, side) => this.#counts.get(key)?.[side] ?? 0;
  hidden = (key, side) => this.neighbours(key, side).filter((other) => !this.visible.has(other));

  /** The table edges between what is on show. */
  visibleEdges() {
    const all = [...this.visible].flatMap((key) => SIDES.flatMap((side) => this.edges(key, side) ?? []));
    return all.filter((edge) => this.visible.has(fullName(edge.from)) && this.visible.has(fullName(edge.to)));
  }

  async details(key) {
    if (!this.#shown.has(key)) this.#shown.set(key, (await api("show", { name: key })).dataset);
    return this.#shown.get(key);
  }

  async expand(key, side, depth = 1) {
    const graph = await this.#trace(side, { name: key, depth });
    const leaving = Map.groupBy(graph.edges, (edge) => ends(edge, side)[0]);
    const inside = graph.edges.filter((edge) => !graph.truncated || edge.depth < depth);
    for (const one of [key, ...inside.map((edge) => ends(edge, side)[1])]) {
      this.#known.get(one)[side] = leaving.get(one) ?? [];
    }
    this.#reveal(graph.edges, side);
  }

  /**
   * Every use of a column, and where its values come from; with `filters`, also what decides its rows.
   * A job that may use it, though no edge says so, is inferred.
   */
  async trail(key, column, filters) {
    const graphs = await Promise.all(SIDES.map((side) =>
      this.#trace(side, { name: key, column, direct: side === "upstream" && !filters, depth: TRAIL_DEPTH })));
    const doubt = { evidence: "inferred", reason: "its job may use this column, though no edge says so" };
    const edges = graphs.map((graph) => [...graph.edges, ...graph.unfollowed.map((edge) => ({ ...edge, ...doubt }))]);
    this.visible.add(key);
    SIDES.forEach((side, at) => this.#reveal(edges[at], side));
    return { start: graphs[0].roots[0], edges: edges.flat(), truncated: graphs.some((graph) => graph.truncated) };
  }

  async #trace(side, parameters) {
    const { graph, neighbours } = await view("trace", { ...parameters, upstream: side === "upstream" });
    for (const counts of neighbours) this.#counts.set(fullName(counts), counts);
    this.#learn([...graph.datasets, ...[...graph.edges, ...graph.unfollowed].flatMap((edge) => [edge.from, edge.to])]);
    return graph;
  }

  #learn(datasets) {
    for (const dataset of datasets) {
      const key = fullName(dataset);
      if (!this.#known.has(key)) this.#known.set(key, { dataset: { kind: "dataset", ...dataset }, upstream: null, downstream: null });
    }
  }

  #reveal(edges, side) {
    const revealed = new Map();
    const most = this.visible.size + MOST_AT_ONCE;
    for (const [near, far] of edges.map((edge) => ends(edge, side))) {
      const shown = revealed.get(near) ?? new Set();
      if (!this.visible.has(near) || shown.size >= MOST_NEIGHBOURS || this.visible.size >= most) continue;
      this.visible.add(far);
      revealed.set(near, shown.add(far));
    }
  }
}
