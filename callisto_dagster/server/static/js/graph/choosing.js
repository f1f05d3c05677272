// Chooses which datasets get a card, so that a hub with thousands of neighbours stays readable.

import { isConsumer } from "../lib/format.js";
import { fullName } from "../lib/links.js";
import { ends } from "./lineage.js";

// Past these, neighbours wait behind a count.
export const MOST_NEIGHBOURS = 8;
const MOST_A_SIDE = 30;
const MOST_CONSUMERS = 20;
const SHORT_PATH = 3;

/** The datasets nearest to `start` on one side, a card's consumers before its other neighbours. */
export function nearest(lineage, start, edges, side, most = MOST_A_SIDE) {
  const leaving = Map.groupBy(edges.map((edge) => ends(edge, side)), ([near]) => near);
  const consumes = (key) => Number(isConsumer(lineage.dataset(key)));
  const chosen = new Set([start]);
  for (const near of chosen) {
    const neighbours = [...new Set(leaving.get(near)?.map(([, far]) => far))].sort((one, other) => consumes(other) - consumes(one));
    for (const far of neighbours.slice(0, MOST_NEIGHBOURS)) if (chosen.size <= most) chosen.add(far);
  }
  return chosen;
}

/** For each consumer that the edges lead to, the nearest first: the edges of the shortest path to it. */
function pathsToConsumers(lineage, start, edges) {
  const arrival = new Map();
  for (const edge of edges) {
    const [near, far] = ends(edge, "downstream");
    if (far !== start && !arrival.has(far) && (near === start || arrival.has(near))) arrival.set(far, edge);
  }
  const pathTo = (key) => {
    const path = [];
    for (let at = key; at !== start; at = fullName(path[0].from)) path.unshift(arrival.get(at));
    return path;
  };
  return [...arrival.keys()].filter((key) => isConsumer(lineage.dataset(key))).map(pathTo);
}

/** The cards of a followed column: its consumers first, with the short paths to them, then what is nearest. */
export function alongTrail(lineage, trail) {
  const start = fullName(trail.start);
  const reached = new Set([trail.start, ...trail.edges.flatMap((edge) => [edge.from, edge.to])].map(fullName));
  const paths = pathsToConsumers(lineage, start, trail.downstream);
  const isCrowded = reached.size > MOST_A_SIDE;
  const drawnPaths = paths.slice(0, MOST_CONSUMERS);
  const onPaths = drawnPaths.flatMap((path) => (isCrowded && path.length > SHORT_PATH ? path.slice(-1) : path)).map((edge) => fullName(edge.to));
  // Where not everything fits, the other tables must not crowd out the consumers.
  const room = isCrowded && paths.length ? MOST_NEIGHBOURS / 2 : MOST_A_SIDE;
  const near = [...nearest(lineage, start, trail.downstream, "downstream", room), ...nearest(lineage, start, trail.upstream, "upstream")];
  return { cards: new Set([start, ...onPaths, ...near]), reached, consumers: paths.length, paths: drawnPaths };
}

/** An edge for each stretch of these paths whose datasets have no card. `skipped` names those. */
export function shortcuts(paths, visible) {
  return paths.flatMap((path) => {
    const found = [];
    let stretch = [];
    for (const edge of path) {
      stretch.push(edge);
      if (!visible.has(fullName(edge.to))) continue;
      const evidence = ["inferred", "declared", "parsed"].find((kind) => stretch.some((one) => one.evidence === kind));
      const skipped = stretch.slice(1).map((one) => fullName(one.from));
      if (skipped.length) found.push({ from: stretch[0].from, to: edge.to, evidence, skipped });
      stretch = [];
    }
    return found;
  });
}
