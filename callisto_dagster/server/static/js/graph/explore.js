// The interactive graph around one dataset. The address says all that is drawn, so it can be shared.

import { h } from "../lib/dom.js";
import { count, plural, shortName } from "../lib/format.js";
import { currentRoute, datasetLink, fullName } from "../lib/links.js";
import { iconButton, muted, prose } from "../parts/elements.js";
import { failure, later } from "../parts/states.js";
import { MOST_NEIGHBOURS, alongTrail, nearest } from "./choosing.js";
import { Drawing, endKey } from "./drawing.js";
import { Lineage, SIDES, ends } from "./lineage.js";
import { datasetPanel, linePanel, linesPanel, lineTitle, neighboursPanel } from "./panels.js";
import { MOST_ROWS, scene } from "./scene.js";
import { Stage } from "./stage.js";

const FIRST_DEPTH = 3;
// Past this many neighbours, only the first hop is fetched.
const LARGE_HUB = 50;
// While a column is followed, datasets that it does not touch stay on show only in a graph this small, around no hub.
const SMALL_GRAPH = 20;

/**
 * `query` may name a `column` to follow, the dataset that it is `in`, `filters`, each `card` that was added,
 * and each card whose columns were `toggled`. `keep` puts those into the address.
 */
export async function exploreGraph(shown, estate, query, keep) {
  const explorer = new Explorer(shown, estate, query, keep);
  await explorer.start(shown, query);
  return explorer.stage.element;
}

class Explorer {
  #latestTrail = 0;
  #latestCards = 0;
  #around = new Set();
  #isHub = false;

  constructor(shown, estate, query, keep) {
    const root = fullName(shown.facts);
    this.lineage = new Lineage(shown);
    this.added = new Set(query.card);
    this.toggled = new Set(query.toggled);
    this.state = {
      root, unmapped: estate.unmapped, filters: Boolean(query.filters), visible: new Set(), tables: [],
      trail: null, card: null, line: null, isOpen: (key) => this.toggled.has(key) !== (key === root),
    };
    this.withheld = estate.withholds_sql;
    this.keep = keep;
    this.on = {
      card: (dataset) => this.#chooseCard(dataset),
      line: (line) => this.#attempt(() => this.#chooseLine(line)),
      column: (dataset, column) => this.#attempt(() => this.#toggleColumn(dataset, column)),
      footer: (dataset) => this.#attempt(() => this.#toggleColumns(dataset)),
      handle: (dataset, side) => this.#attempt(() => this.#expand(dataset, side)),
    };
    this.drawing = new Drawing(this.on);
    this.stage = new Stage(this.drawing.canvas, () => this.#draw({ card: null, line: null }));
  }

  async start(shown, query) {
    const { root } = this.state;
    const sides = await Promise.all(SIDES.map((side) => this.lineage.around(root, side, shown[side].length > LARGE_HUB ? 1 : FIRST_DEPTH)));
    this.#around = new Set(SIDES.flatMap((side, at) => [...nearest(this.lineage, root, sides[at], side)]));
    this.#isHub = SIDES.some((side) => shown[side].length > MOST_NEIGHBOURS);
    await Promise.allSettled([...this.toggled].map((key) => this.lineage.details(key)));
    await this.#showCards();
    this.drawing.frame([...this.state.visible], root);
    if (query.column) await this.#attempt(() => this.#follow(query.in ?? root, query.column));
  }

  async #attempt(action) {
    this.stage.element.ariaBusy = "true";
    await action().catch((error) => {
      if (error.status !== 401) return this.stage.say(h("span.failed", prose(error.message)));
      this.stage.showPanel("Sign in", failure(error, () => {
        this.stage.close();
        this.#attempt(action);
      }));
    });
    this.stage.element.ariaBusy = "false";
  }

  #cards() {
    const { root, trail } = this.state;
    const all = new Set([root, ...(trail?.cards ?? []), ...this.#around, ...this.added]);
    const isWhole = trail && !this.#isHub && all.size <= SMALL_GRAPH && trail.cards.size === trail.reached.size;
    return !trail || isWhole ? all : new Set([root, ...trail.cards, ...this.added]);
  }

  /** Draws the cards that the state calls for. The card that `anchor` names stays where it is. */
  async #showCards(change = {}, anchor = this.state.root) {
    Object.assign(this.state, change);
    const [turn, keys] = [++this.#latestCards, this.#cards()];
    const tables = await this.lineage.among(keys);
    if (turn === this.#latestCards) this.#draw({ tables, visible: new Set([...keys].filter(this.lineage.dataset)) }, anchor);
  }

  #draw(change = {}, anchor = this.state.root) {
    Object.assign(this.state, change);
    const { cards, lines } = scene(this.lineage, this.state);
    this.drawing.draw(cards, lines, anchor);
    const alone = cards.length === 1 ? "Nothing is known to feed or read this dataset." : null;
    this.stage.say(this.state.trail ? this.#aboutTrail() : muted(alone ?? "Choose a column to follow it, or a line to see its SQL."));
  }

  #address() {
    const { root, trail, filters } = this.state;
    const start = trail && fullName(trail.start);
    return { column: trail?.start.column, in: start !== root && start, filters: trail && filters, card: [...this.added], toggled: [...this.toggled] };
  }

  #remember(options) {
    // The user may have gone to another page meanwhile.
    if (this.stage.element.isConnected) this.keep(this.#address(), options);
  }

  #aboutTrail() {
    const { root, trail, filters, visible } = this.state;
    const undrawn = [...trail.reached].filter((key) => !visible.has(key)).length;
    const reach = [plural(trail.reached.size - 1, "other dataset"), undrawn && `${count(undrawn)} not drawn`];
    const again = ({ target }) => {
      this.state.filters = target.checked;
      this.#attempt(() => this.#follow(fullName(trail.start), trail.start.column));
    };
    const listEdges = () => this.stage.showPanel(shortName(trail.start), linesPanel(trail.edges, this.on.line));
    const listed = datasetLink(this.lineage.dataset(root), { ...currentRoute().query, ...this.#address(), tab: "consumers" });
    return [
      h("strong", shortName(trail.start)),
      muted(reach.filter(Boolean).join(", ")),
      h("a", { href: listed, "data-id": "consumers" }, trail.consumers ? `List ${plural(trail.consumers, "consumer")}` : "List what is downstream"),
      h("label", h("input", { type: "checkbox", "data-id": "filters", checked: filters, onchange: again }), "Upstream filters"),
      h("button.link", { type: "button", "data-id": "edges", onclick: listEdges }, "List edges"),
      iconButton("close", "Stop following the column", () => this.#attempt(() => this.#stopFollowing())),
    ];
  }

  async #toggleColumn(dataset, column) {
    const { trail } = this.state;
    if (trail && endKey(trail.start) === endKey({ ...dataset, column })) await this.#stopFollowing();
    else await this.#follow(fullName(dataset), column);
  }

  async #follow(key, column) {
    const turn = ++this.#latestTrail;
    const found = await this.lineage.trail(key, column, this.state.filters);
    if (turn !== this.#latestTrail) return;
    const [trail, start] = [{ ...found, ...alongTrail(this.lineage, found) }, fullName(found.start)];
    this.stage.hidePanel();
    await this.#showCards({ trail, card: null, line: null }, start);
    if (turn !== this.#latestTrail) return;
    this.drawing.frame([...trail.cards], start);
    this.#remember({ step: true });
  }

  async #stopFollowing() {
    this.#latestTrail += 1;
    await this.#showCards({ trail: null });
    this.#remember({ step: true });
  }

  async #toggleColumns(dataset) {
    const key = fullName(dataset);
    const { columns } = await this.lineage.details(key);
    if (this.state.isOpen(key) && columns.length > MOST_ROWS) return this.#chooseCard(dataset);
    if (!this.toggled.delete(key)) this.toggled.add(key);
    this.#draw({}, key);
    this.#remember();
  }

  async #add(keys, anchor, change) {
    for (const key of keys) if (!this.state.visible.has(key)) this.added.add(key);
    await this.#showCards(change, anchor);
    this.#remember();
  }

  async #expand(dataset, side) {
    const key = fullName(dataset);
    const neighbours = new Set((await this.lineage.around(key, side, 1)).map((edge) => ends(edge, side)[1]));
    const hidden = [...neighbours].filter((other) => !this.state.visible.has(other));
    const add = async (keys) => {
      await this.#add(keys, key);
      this.drawing.frame([key, ...keys], keys.length === 1 ? keys[0] : key);
    };
    if (hidden.length <= MOST_NEIGHBOURS) return add(hidden);
    const panel = neighboursPanel(hidden.map(this.lineage.dataset), (chosen) => this.#attempt(() => add([fullName(chosen)])));
    this.stage.showPanel(`${count(hidden.length)} more ${side} of ${shortName(dataset)}`, panel);
  }

  #chooseCard(dataset) {
    const key = fullName(dataset);
    this.#draw({ card: key, line: null }, key);
    const edges = this.state.tables.filter((edge) => [edge.from, edge.to].map(fullName).includes(key));
    this.stage.showPanel(shortName(dataset), later(async () => datasetPanel(await this.lineage.details(key), edges, this.on)));
    this.drawing.frame([...this.state.visible], key);
  }

  async #chooseLine(line) {
    const both = ends(line.edges[0], "downstream");
    if (line.edges[0].skipped) {
      await this.#add(line.edges[0].skipped, both[0]);
      return this.drawing.frame([...both, ...line.edges[0].skipped], both[0]);
    }
    await this.#add(both, this.state.root, { line: line.key });
    this.stage.showPanel(lineTitle(line), linePanel(line, this.withheld));
    this.drawing.frame(both, both[1]);
  }
}
