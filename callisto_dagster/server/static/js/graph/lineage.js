// Fetches the parts of the lineage graph that the user looks at, and keeps them.

import { api, postView, view } from "../lib/api.js";
import { fullName } from "../lib/links.js";

export const SIDES = ["upstream", "downstream"];

/** An edge's ends by full name: the one that a walk to that side comes from, then the one that it goes to. */
export const ends = (edge, side) => (side === "upstream" ? [edge.to, edge.from] : [edge.from, edge.to]).map(fullName);

export class Lineage {
  #datasets = new Map();
  #shown = new Map();
  #counts = new Map();

  constructor(shown) {
    this.#learn([shown.facts]);
    this.#shown.set(fullName(shown.facts), shown);
  }

  dataset = (key) => this.#datasets.get(key);
  columns = (key) => this.#shown.get(key)?.columns;
  neighbourCount = (key, side) => this.#counts.get(key)?.[side] ?? 0;

  async details(key) {
    if (!this.#shown.has(key)) {
      // A job that writes nothing stands in the graph as a dataset with no columns.
      const { dataset, job } = await api("show", { name: key });
      this.#shown.set(key, dataset ?? { facts: job.facts, columns: [] });
    }
    return this.#shown.get(key);
  }

  /** The table edges between these datasets. */
  async among(keys) {
    const { datasets, edges, neighbours } = await postView("among", [...keys]);
    this.#learn(datasets);
    for (const counts of neighbours) this.#counts.set(fullName(counts), counts);
    return edges;
  }

  /** The table edges on one side of a dataset, the nearest first. */
  async around(key, side, depth) {
    return this.#keep(await api("trace", { name: key, depth, upstream: side === "upstream" })).edges;
  }

  /**
   * Every use of a column, and where its values come from; with `filters`, also what decides its rows.
   * A job that may use it, though no edge says so, is inferred.
   */
  async trail(key, column, filters) {
    const [sources, uses] = (await Promise.all([
      api("trace", { name: key, column, upstream: true, direct: !filters }),
      view("uses", { name: key, column }),
    ])).map((graph) => this.#keep(graph));
    const doubt = { evidence: "inferred", reason: "its job may use this column, though no edge says so" };
    const upstream = [...sources.edges, ...sources.unfollowed.map((edge) => ({ ...edge, ...doubt }))];
    return { start: uses.roots[0], upstream, downstream: uses.edges, edges: [...upstream, ...uses.edges] };
  }

  #keep(graph) {
    const edges = [...graph.edges, ...graph.unfollowed];
    this.#learn(graph.datasets);
    const bare = edges.flatMap((edge) => [edge.from, edge.to]).filter((end) => !this.#datasets.has(fullName(end)));
    this.#learn(bare.map(({ namespace, name }) => ({ namespace, name, kind: "dataset" })));
    return graph;
  }

  #learn(datasets) {
    for (const dataset of datasets) this.#datasets.set(fullName(dataset), dataset);
  }
}
