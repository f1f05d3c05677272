// The interactive graph around one dataset: turns clicks into fetches, and keeps the address in step.

import { h } from "../lib/dom.js";
import { count, plural, shortName } from "../lib/format.js";
import { fullName, remember } from "../lib/links.js";
import { iconButton, muted, prose } from "../parts/elements.js";
import { later } from "../parts/states.js";
import { Drawing, endKey } from "./drawing.js";
import { Lineage, SIDES } from "./lineage.js";
import { datasetPanel, linePanel, linesPanel, lineTitle, neighboursPanel } from "./panels.js";
import { MOST_ROWS, scene } from "./scene.js";
import { Stage } from "./stage.js";

const FIRST_DEPTH = 3;
// Past this many neighbours, only the first hop is fetched.
const HUB = 50;

/** `query` may name a `column` to follow, the dataset that it is `in`, and `filters`. */
export async function exploreGraph(shown, { estate, withhold_sql }, query) {
  const explorer = new Explorer(shown, estate.unmapped, withhold_sql);
  await explorer.start(shown, query);
  return explorer.stage.element;
}

class Explorer {
  #latestTrail = 0;

  constructor(shown, unmapped, withheld) {
    const root = fullName(shown.facts);
    this.lineage = new Lineage(shown);
    this.state = { root, unmapped, open: new Set([root]), trail: null, card: null, line: null, filters: false };
    this.withheld = withheld;
    this.on = {
      card: (dataset) => this.#chooseCard(dataset),
      line: (line) => this.#chooseLine(line),
      column: (dataset, column) => this.#attempt(() => this.#toggleColumn(dataset, column)),
      footer: (dataset) => this.#attempt(() => this.#toggleColumns(dataset)),
      handle: (dataset, side) => this.#attempt(() => this.#expand(dataset, side)),
    };
    this.drawing = new Drawing(this.on);
    this.stage = new Stage(this.drawing.canvas, () => this.#draw({ card: null, line: null }));
  }

  async start(shown, query) {
    const { root } = this.state;
    await Promise.all(SIDES.map((side) => this.lineage.expand(root, side, shown[side].length > HUB ? 1 : FIRST_DEPTH)));
    this.#draw({ filters: Boolean(query.filters) });
    this.drawing.frame([...this.lineage.visible], root);
    if (query.column) await this.#attempt(() => this.#follow(query.in ?? root, query.column));
  }

  async #attempt(action) {
    this.stage.element.ariaBusy = "true";
    await action().catch((error) => this.stage.say(h("span.failed", prose(error.message))));
    this.stage.element.ariaBusy = "false";
  }

  #draw(change = {}, anchor = this.state.root) {
    Object.assign(this.state, change);
    const { cards, lines } = scene(this.lineage, this.state);
    this.drawing.draw(cards, lines, anchor);
    const alone = cards.length === 1 ? "Nothing is known to feed or read this dataset." : null;
    this.stage.say(this.state.trail ? this.#aboutTrail() : muted(alone ?? "Choose a column to follow it, or a line to see its SQL."));
  }

  #aboutTrail() {
    const { trail, filters } = this.state;
    const reached = new Set([trail.start, ...trail.edges.flatMap((edge) => [edge.from, edge.to])].map(fullName));
    const undrawn = [...reached].filter((key) => !this.lineage.visible.has(key)).length;
    const reach = [plural(reached.size - 1, "other dataset"), undrawn && `${count(undrawn)} not drawn`, trail.truncated && "and more further on"];
    const again = ({ target }) => {
      this.state.filters = target.checked;
      this.#attempt(() => this.#follow(fullName(trail.start), trail.start.column));
    };
    const listEdges = () => this.stage.showPanel(shortName(trail.start), linesPanel(trail.edges, this.on.line));
    return [
      h("strong", shortName(trail.start)),
      muted(reach.filter(Boolean).join(", ")),
      h("label", h("input", { type: "checkbox", checked: filters, onchange: again }), "Upstream filters"),
      h("button.link", { type: "button", onclick: listEdges }, "List edges"),
      iconButton("close", "Stop following the column", () => this.#stopFollowing()),
    ];
  }

  async #toggleColumn(dataset, column) {
    const { trail } = this.state;
    if (trail && endKey(trail.start) === endKey({ ...dataset, column })) this.#stopFollowing();
    else await this.#follow(fullName(dataset), column);
  }

  async #follow(key, column) {
    const { root, filters } = this.state;
    const turn = ++this.#latestTrail;
    const trail = await this.lineage.trail(key, column, filters);
    if (turn !== this.#latestTrail) return;
    const start = fullName(trail.start);
    this.stage.hidePanel();
    this.#draw({ trail, card: null, line: null }, start);
    this.drawing.frame([start, ...new Set(trail.edges.flatMap((edge) => [edge.from, edge.to]).map(fullName))], start);
    // The user may have gone to another page meanwhile.
    if (this.stage.element.isConnected) remember({ column, in: start !== root && start, filters });
  }

  #stopFollowing() {
    this.#draw({ trail: null });
    remember({ column: null, in: null, filters: null });
  }

  async #toggleColumns(dataset) {
    const [key, { open }] = [fullName(dataset), this.state];
    const { columns } = await this.lineage.details(key);
    if (open.has(key) && columns.length > MOST_ROWS) return this.#chooseCard(dataset);
    if (!open.delete(key)) open.add(key);
    this.#draw({}, key);
  }

  async #expand(dataset, side) {
    const key = fullName(dataset);
    if (this.lineage.edges(key, side)) return this.#offerNeighbours(key, side);
    await this.lineage.expand(key, side);
    this.#draw({}, key);
    this.drawing.frame([key, ...this.lineage.neighbours(key, side)], key);
  }

  #offerNeighbours(key, side) {
    const hidden = this.lineage.hidden(key, side).map(this.lineage.dataset);
    const add = (dataset) => {
      this.lineage.visible.add(fullName(dataset));
      this.#draw({}, key);
      this.drawing.frame([key, fullName(dataset)], fullName(dataset));
    };
    const title = `${count(hidden.length)} more ${side} of ${shortName(this.lineage.dataset(key))}`;
    this.stage.showPanel(title, neighboursPanel(hidden, add));
  }

  #chooseCard(dataset) {
    const key = fullName(dataset);
    this.#draw({ card: key, line: null }, key);
    const edges = this.lineage.visibleEdges().filter((edge) => [edge.from, edge.to].map(fullName).includes(key));
    this.stage.showPanel(shortName(dataset), later(async () => datasetPanel(await this.lineage.details(key), edges, this.on)));
    this.drawing.frame([...this.lineage.visible], key);
  }

  #chooseLine(line) {
    const ends = [line.edges[0].from, line.edges[0].to].map(fullName);
    for (const key of ends) this.lineage.visible.add(key);
    this.#draw({ line: line.key });
    this.stage.showPanel(lineTitle(line), linePanel(line, this.withheld));
    this.drawing.frame(ends, ends[1]);
  }
}
