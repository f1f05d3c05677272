// The one way to show a list: it can be filtered, sorted, paged and saved as CSV.
//
// A column is {label, value, cell, sortBy, number, unit, long, hidden}. `value(row)` is what is filtered,
// sorted and saved, and `cell(row)` what is drawn, if that differs. A `long` column gets a line of its own
// on a narrow screen. A `hidden` one is only filtered and saved.

import { saveCsv } from "../lib/csv.js";
import { fill, h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { iconButton } from "./elements.js";

const ROWS_A_PAGE = 50;
const CARDS_A_PAGE = 12;
const alphabet = new Intl.Collator("en", { numeric: true, sensitivity: "base" });

/**
 * `noun` says what the rows are, in the plural. With `card`, each row is drawn by it, and the headings only sort.
 * Back returns to the same filter, order and page, unless the list is `passing`, as in a panel.
 */
export const list = (noun, rows, columns, options = {}) => new List(noun, rows, columns.filter(Boolean), options).element;

/** A few rows that belong together, such as a comparison's figures, with none of a list's controls. */
export function table(rows, columns) {
  const head = h("thead", h("tr", columns.map((column) => h("th", { class: column.number && "number" }, column.label))));
  return h("div.list.fixed", frame(columns, head, h("tbody", rows.map((row) => tableRow(row, columns)))));
}

const frame = (columns, head, body) => h("div.scrolls", { class: columns.length > 2 && "wide" }, h("table", head, body));

function tableRow(row, columns) {
  return h("tr", columns.map((column) =>
    h("td", { class: [column.number && "number", column.long && "long"], "data-label": column.label }, h("div", (column.cell ?? column.value)(row)))));
}

/** Rows with no value come last, whichever way the others are sorted. */
function sorted(rows, column, descending) {
  const keyed = rows.map((row) => ({ row, key: (column.sortBy ?? column.value)(row) }));
  const { known = [], missing = [] } = Object.groupBy(keyed, ({ key }) => (key || key === 0 ? "known" : "missing"));
  const ascending = (one, other) => (typeof one === "number" && typeof other === "number" ? one - other : alphabet.compare(one, other));
  known.sort((one, other) => (descending ? -1 : 1) * ascending(one.key, other.key));
  return [...known, ...missing].map(({ row }) => row);
}

class List {
  #texts = null;
  #found = [];

  constructor(noun, rows, columns, { card, passing }) {
    Object.assign(this, { noun, rows, columns, card, passing });
    this.shown = columns.filter((column) => !column.hidden);
    this.size = card ? CARDS_A_PAGE : ROWS_A_PAGE;
    this.state = (!passing && history.state?.[noun]) || { filter: "", sort: null, descending: false, page: 0 };
    this.headings = this.shown.map((column) => this.#heading(column));
    this.body = h(card ? "div.cards" : "tbody");
    this.nothing = h("p.note", "Nothing matches.");
    this.range = h("span.muted", { role: "status" });
    this.pages = h("select", { "aria-label": "Page", onchange: ({ target }) => this.#turnTo(Number(target.value)) });
    this.turns = [
      iconButton("back", "Previous page", () => this.#turnTo(this.state.page - 1)),
      iconButton("arrow", "Next page", () => this.#turnTo(this.state.page + 1)),
    ];
    this.pager = h("footer", this.turns[0], this.pages, this.turns[1]);
    const head = h("thead", h("tr", this.headings));
    this.element = h("div.list", { role: "region", "aria-label": noun, class: card && "as-cards" },
      this.#tools(),
      card ? [h("table", head), this.body] : frame(this.shown, head, this.body),
      this.nothing,
      this.pager);
    this.#select();
    this.#draw();
  }

  #tools() {
    const label = `Filter ${count(this.rows.length)} ${this.noun}`;
    const oninput = ({ target }) => this.#change({ filter: target.value });
    return h("div.tools",
      h("input", { type: "search", placeholder: "Filter", "aria-label": label, value: this.state.filter, oninput }),
      this.range,
      h("button.save", { type: "button", "aria-label": `Save the ${this.noun} as CSV`, onclick: () => this.#save() }, icon("save"), "CSV"));
  }

  #heading(column) {
    const onclick = () => {
      const descending = this.state.sort === column.label ? !this.state.descending : Boolean(column.number);
      this.#change({ sort: column.label, descending });
    };
    return h("th", { class: column.number && "number" }, h("button", { type: "button", title: "Sort", onclick }, column.label, icon("up")));
  }

  #change(change) {
    Object.assign(this.state, change);
    this.#select();
    this.#turnTo(0);
  }

  #turnTo(page) {
    this.state.page = page;
    this.#draw();
    if (!this.passing) history.replaceState({ ...history.state, [this.noun]: this.state }, "");
    if (this.element.getBoundingClientRect().top < 0) this.element.scrollIntoView();
  }

  /** Every word of the filter must stand somewhere in a row. */
  #select() {
    const { filter, sort, descending } = this.state;
    const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
    if (words.length) this.#texts ??= this.rows.map((row) => this.#textOf(row));
    const found = this.rows.filter((_, at) => words.every((word) => this.#texts[at].includes(word)));
    const column = this.shown.find(({ label }) => label === sort);
    this.#found = column ? sorted(found, column, descending) : found;
    const last = Math.ceil(found.length / this.size);
    fill(this.pages, Array.from({ length: last }, (_, page) => h("option", { value: page }, `Page ${count(page + 1)} of ${count(last)}`)));
  }

  #textOf(row) {
    return this.columns.map((column) => column.value(row)).filter((value) => typeof value === "string").join("\n").toLowerCase();
  }

  #draw() {
    const [total, last] = [this.#found.length, this.pages.length - 1];
    const page = (this.state.page = Math.max(0, Math.min(this.state.page, last)));
    const rows = this.#found.slice(page * this.size, (page + 1) * this.size);
    fill(this.body, rows.map((row) => this.card?.(row) ?? tableRow(row, this.shown)));
    const of = total < this.rows.length ? `${count(total)} of ${count(this.rows.length)}` : `${count(total)} in all`;
    this.range.textContent = last > 0 ? `${count(page * this.size + 1)}–${count(page * this.size + rows.length)} · ${of}` : of;
    this.nothing.hidden = total > 0;
    this.pager.hidden = last < 1;
    this.pages.value = page;
    // A disabled button would drop the keyboard's focus.
    [this.turns[0].ariaDisabled, this.turns[1].ariaDisabled] = [String(page === 0), String(page === last)];
    this.headings.forEach((heading, at) => {
      heading.ariaSort = this.shown[at].label === this.state.sort ? (this.state.descending ? "descending" : "ascending") : null;
    });
  }

  #save() {
    const headers = this.columns.map(({ label, unit }) => (unit ? `${label} (${unit})` : label));
    saveCsv(this.noun, [headers, ...this.#found.map((row) => this.columns.map((column) => column.value(row)))]);
  }
}
