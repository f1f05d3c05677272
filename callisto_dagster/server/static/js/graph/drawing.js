// Draws a scene: a card for each dataset, and a line for each pair of ends that edges join.
//
// A card is {dataset, rows, unmapped, root, selected, dim, mark, footer, handles}, and a row is
// {column, type, lit, selected, mark}. A line is {edges, lit, dim, selected}.

import { h, refill, svg } from "../lib/dom.js";
import { count, inWords, placeOf, plural, shortName, splitName } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { fullName } from "../lib/links.js";
import { badge, named } from "../parts/elements.js";
import { Canvas } from "./canvas.js";
import { CARD_WIDTH, HEAD, layout } from "./layout.js";
import { wrapped } from "./wrapping.js";

// graph.css gives rows, headings and each further line of a long name the same heights.
const [ROW, LINE] = [26, 16];
const [TITLE_WIDTH, FIELD_WIDTH, BADGE_PADDING] = [CARD_WIDTH - 60, CARD_WIDTH - 22, 26];

export const endKey = (node) => JSON.stringify([fullName(node), node.column ?? null]);

/** Edges with the same two ends share a line. */
export function asLines(edges) {
  const groups = Map.groupBy(edges, (edge) => endKey(edge.from) + endKey(edge.to));
  return [...groups].map(([key, edges]) => ({ key, edges }));
}

export class Drawing {
  #boxes = new Map();

  /** `on` has the handlers `card`, `column`, `line`, `footer` and `handle`. */
  constructor(on, { inPage = false } = {}) {
    this.on = on;
    this.canvas = new Canvas({ inPage });
  }

  /** The card that `anchor` names stays where it is on the screen. */
  draw(cards, lines, anchor) {
    const byKey = new Map(withLabels(cards).map((card) => [fullName(card.dataset), card]));
    const ends = (line) => [fullName(line.edges[0].from), fullName(line.edges[0].to)];
    const drawn = lines.filter((line) => ends(line).every((key) => byKey.has(key)) && new Set(ends(line)).size > 1);
    const heights = new Map([...byKey].map(([key, card]) => [key, heightOf(card)]));
    const { boxes, lanes } = layout(heights, drawn.map((line) => [...ends(line), line.edges[0].skipped]));
    const port = (node) => {
      const [card, { x, y }] = [byKey.get(fullName(node)), boxes.get(fullName(node))];
      const row = card.rows.findIndex(({ column }) => column === node.column);
      return { x, y: y + (row < 0 ? HEAD / 2 : topOfRow(card, row) + ROW / 2) };
    };
    const leftToRight = [...byKey.keys()].sort((one, other) => boxes.get(one).x - boxes.get(other).x || boxes.get(one).y - boxes.get(other).y);
    refill(this.canvas.world, [
      svg("svg.lines", drawn.toSorted((one, other) => Boolean(one.lit) - Boolean(other.lit)).map((line) =>
        this.#line(line, port(line.edges[0].from), lanes(...ends(line)), port(line.edges[0].to)))),
      leftToRight.map((key) => this.#card(byKey.get(key), boxes.get(key))),
    ], this.canvas.element);
    const [was, now] = [this.#boxes.get(anchor), boxes.get(anchor)];
    if (was && now) this.canvas.follow(now.x - was.x, now.y - was.y);
    this.#boxes = boxes;
    this.canvas.bounds = this.#area([...boxes.keys()]);
  }

  /** Brings these cards into view, and the `focus` card first if they do not all fit. */
  frame(keys, focus) {
    this.canvas.frame(this.#area(keys.filter((key) => this.#boxes.has(key))), this.#area([focus]));
  }

  #area(keys) {
    const boxes = keys.map((key) => this.#boxes.get(key));
    return {
      left: Math.min(...boxes.map(({ x }) => x)),
      right: Math.max(...boxes.map(({ x }) => x + CARD_WIDTH)),
      top: Math.min(...boxes.map(({ y }) => y)),
      bottom: Math.max(...boxes.map(({ y, height }) => y + height)),
    };
  }

  #card(card, { x, y }) {
    const { dataset, root, selected, dim, unmapped, mark, footer } = card;
    const lines = (texts) => texts.map((text) => h("span.text", text));
    const button = (selector, id, attributes, ...children) =>
      h(`button.${selector}`, { type: "button", "data-id": `${fullName(dataset)} ${selector} ${id}`, ...attributes }, children);
    const classes = [root && "root", selected && "selected", dim && "dim", unmapped && "unmapped", mark?.tone];
    return h("div.node", { class: classes, role: "group", "aria-label": dataset.name, style: { left: `${x}px`, top: `${y}px`, width: `${CARD_WIDTH}px` } },
      button("head", "", { title: fullName(dataset), style: { height: `${headHeight(card)}px` }, onclick: () => this.on.card(dataset) },
        named(dataset.kind, lines(card.title), lines(card.subtitle))),
      banner(card) && h("div.banner", banner(card)),
      card.rows.map((row) => button("field", row.column, {
        class: [row.lit && "lit", row.selected && "selected"], title: row.column, style: { height: `${rowHeight(row)}px` },
        onclick: () => this.on.column(dataset, row.column),
      }, h("span.name", lines(row.lines)), row.mark ? badge(row.mark.word, row.mark.tone) : h("span.type", row.type?.toLowerCase()))),
      footer && button("foot", "", { onclick: () => this.on.footer(dataset) }, footer.text, icon(footer.icon)),
      (card.handles ?? []).map(({ side, hidden }) => {
        const label = `Show ${count(hidden)} more ${side} of ${shortName(dataset)}`;
        return button(`handle.${side}`, "", { title: label, "aria-label": label, onclick: () => this.on.handle(dataset, side) }, `+${count(hidden)}`);
      }));
  }

  #line(line, from, lanes, to) {
    const every = (field, value) => line.edges.every((edge) => edge[field] === value);
    const evidence = ["parsed", "declared", "inferred"].find((kind) => line.edges.some((edge) => edge.evidence === kind));
    let at = { x: from.x + CARD_WIDTH, y: from.y };
    let d = `M${at.x} ${at.y}`;
    for (const stop of [...lanes, to]) {
      const bend = Math.max(32, Math.abs(stop.x - at.x) / 4);
      d += `C${at.x + bend} ${at.y} ${stop.x - bend} ${stop.y} ${stop.x - 5} ${stop.y}`;
      at = { x: stop.x + CARD_WIDTH, y: stop.y };
      if (stop !== to) d += `H${at.x}`;
    }
    const { skipped } = line.edges[0];
    const classes = [evidence, skipped && "shortcut", every("type", "INDIRECT") && "indirect", line.lit && "lit", line.dim && "dim", line.selected && "selected"];
    return svg("g.edge", { class: classes, onclick: () => this.on.line(line) },
      svg("title", `${shortName(line.edges[0].from)} to ${shortName(line.edges[0].to)}: ${skipped ? "choose it to draw the whole way" : evidence}`),
      svg("path.reach", { d }),
      svg("path.stroke", { d }),
      svg("path.tip", { d: `M${to.x} ${to.y}l-7 -4v8z` }),
      skipped && lanes[0] && svg("text", { x: lanes[0].x + CARD_WIDTH / 2, y: lanes[0].y + 4 }, `via ${plural(skipped.length, "dataset")}`),
      evidence === "declared" && svg("circle", { cx: from.x + CARD_WIDTH + 5, cy: from.y, r: 3.5 }));
  }
}

const banner = ({ mark, unmapped, dataset }) => mark?.word ?? (unmapped ? "Not yet mapped" : dataset.stale && "Stale");
const headHeight = ({ title, subtitle }) => HEAD + LINE * (title.length + subtitle.length - 2);
const rowHeight = ({ lines }) => ROW + LINE * (lines.length - 1);
const topOfRow = (card, at) => card.rows.slice(0, at).reduce((top, row) => top + rowHeight(row), headHeight(card) + (banner(card) ? ROW : 0));
const heightOf = (card) => topOfRow(card, card.rows.length) + (card.footer ? ROW : 0);

/** Adds the lines of each name. Cards that would read the same say in full where their datasets are. */
function withLabels(cards) {
  const own = ({ dataset }) => splitName(dataset.name)[1];
  const brief = ({ dataset }) => [dataset.platform, splitName(splitName(dataset.name)[0])[1] || inWords(dataset.kind)].filter(Boolean).join(" · ");
  const alike = Map.groupBy(cards, (card) => own(card) + brief(card));
  const badgeWidth = ({ mark }) => (mark ? 6 * mark.word.length + BADGE_PADDING : 0);
  return cards.map((card) => ({
    ...card,
    title: wrapped(own(card), TITLE_WIDTH, "600 13px"),
    subtitle: wrapped(alike.get(own(card) + brief(card)).length > 1 ? placeOf(card.dataset) : brief(card), TITLE_WIDTH, "400 12px"),
    rows: card.rows.map((row) => ({ ...row, lines: wrapped(row.column, FIELD_WIDTH - badgeWidth(row), "600 13px") })),
  }));
}

export function legend() {
  const entry = (kind, text) => h("span", svg("svg", { viewBox: "0 0 26 10" },
    svg("g.edge", { class: kind }, svg("path.stroke", { d: "M1 5H25" }), kind === "declared" && svg("circle", { cx: 5, cy: 5, r: 3.5 }))), text);
  return h("div.legend", entry("parsed", "Parsed"), entry("declared", "Declared"), entry("inferred", "Inferred"), entry("indirect", "Filter or join"));
}
