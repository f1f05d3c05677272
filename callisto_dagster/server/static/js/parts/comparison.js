// Two versions of a job side by side: their figures, and the difference between their SQL.

import { view } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { METRICS, plural, ratio } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { fullName, jobLink, remember } from "../lib/links.js";
import { sideBySide } from "./code.js";
import { badge, card, muted, prose } from "./elements.js";
import { table } from "./list.js";
import { later } from "./states.js";

// For each side, the address's names for its number, its pull request and its id.
const KEYS = { before: ["before", "before_pr", "before_id"], after: ["after", "pr", "after_id"] };
const inCi = (figures) => figures.environment === "preview";

/** Every version that only CI has run carries the next number, so such a one goes by its pull request and id. */
export function sideAddress(side, figures, byNumber = !inCi(figures)) {
  const [number, pullRequest, id] = KEYS[side];
  const address = { [number]: null, [pullRequest]: null, [id]: null };
  if (byNumber) return { ...address, [number]: figures.version };
  return { ...address, [pullRequest]: figures.pull_request, [id]: figures.version_id };
}

export function versionName(figures) {
  if (!inCi(figures)) return `v${figures.version}`;
  return `v${figures.version}, ${figures.pull_request ? `pull request ${figures.pull_request}` : "in CI"}`;
}

export function comparer({ job, versions }, query, withheld) {
  const entries = versions.map(({ figures }) => figures);
  const numbered = Map.groupBy(entries, ({ version }) => version);
  const isAlone = (figures) => numbered.get(figures.version).length === 1;
  const valueOf = (figures) => (isAlone(figures) ? `v${figures.version}` : `${figures.version_id} ${figures.pull_request}`);
  const options = () => entries.map((figures) => h("option", { value: valueOf(figures) }, optionName(figures, entries)));
  const selects = {
    before: h("select", { "aria-label": "Earlier version", onchange: choose }, h("option", { value: "", hidden: true }, "None"), options()),
    after: h("select", { "aria-label": "Later version", onchange: choose }, options()),
  };
  const body = h("div");

  function compare(address) {
    const several = numbered.get(Number(address.after)) ?? [];
    if (!address.pr && new Set(several.map((figures) => figures.pull_request)).size > 1) return fill(body, whichOne(job, several));
    const sides = Object.values(KEYS).flat().map((key) => [key, address[key]]);
    const part = later(async () => {
      const comparison = await view("compare", { job: fullName(job), ...Object.fromEntries(sides) });
      for (const side of body.contains(part) ? Object.keys(selects) : []) {
        const entry = comparison[side] && entryOf(comparison[side], entries);
        selects[side].value = entry ? valueOf(entry) : "";
      }
      return [figuresTable(comparison), notes(comparison), difference(comparison, withheld)];
    });
    fill(body, part);
  }

  function choose() {
    const address = {};
    for (const [side, select] of Object.entries(selects)) {
      const figures = entries.find((one) => valueOf(one) === select.value);
      Object.assign(address, figures ? sideAddress(side, figures, isAlone(figures)) : sideAddress(side, {}));
    }
    remember(address);
    compare(address);
  }

  compare(query);
  return card("Versions side by side", body, entries.length > 1 && h("div.choices", selects.before, icon("arrow"), selects.after));
}

/** The pushes of one pull request differ only in their commits. */
function optionName(figures, entries) {
  const alike = entries.filter((other) => versionName(other) === versionName(figures));
  return versionName(figures) + (alike.length > 1 ? ` (${(figures.commit ?? figures.version_id).slice(0, 7)})` : "");
}

function entryOf(side, entries) {
  const same = entries.filter(({ version_id }) => version_id === side.version_id);
  return same.find(({ pull_request }) => pull_request === side.pull_request) ?? same[0];
}

function whichOne(job, several) {
  return [
    h("p.note", `Several versions carry the number ${several[0].version} until one reaches production. Choose one:`),
    h("div.chips.padded", several.map((figures) => h("a.chip", { href: jobLink(job, sideAddress("after", figures)) }, optionName(figures, several)))),
  ];
}

function figuresTable({ before, after, changes }) {
  if (!changes.length) return h("p.note", "No run has reported figures.");
  const measured = (side, figures) => figures && {
    label: `${versionName(figures)}${inCi(figures) ? "" : `, ${figures.environment}`} (${plural(figures.runs, "run")})`,
    cell: (change) => measure(change, side),
  };
  const metric = { label: "Median", long: true, cell: (change) => [METRICS[change.metric].label, change.dataset && muted(` ${change.dataset}`)] };
  const change = before && { label: "Change", number: true, cell: verdict };
  return table(changes, [metric, measured("before", before), measured("after", after), change].filter(Boolean));
}

function measure(change, side) {
  const [spread, { format }] = [change[side], METRICS[change.metric]];
  if (!spread) return muted(format(null));
  const most = Math.max(change.before?.median ?? 0, change.after?.median ?? 0) || 1;
  return h("div.measure", { title: `${format(spread.low)} to ${format(spread.high)}, from ${spread.source}` },
    h("span", format(spread.median)), h("span.track", h("i", { class: side, style: { width: `${(100 * spread.median) / most}%` } })));
}

function verdict(change) {
  if (!change.direction) return "";
  if (change.direction === "same") return muted("same");
  if (change.direction === "unclear") return muted("within its usual spread");
  const costly = change.metric !== "rows_returned" && change.metric !== "bytes_returned";
  return badge(change.ratio === null ? change.direction : ratio(change.ratio), costly && (change.direction === "higher" ? "fails" : "good"));
}

function notes(comparison) {
  return [...comparison.notes, ...comparison.hints].map((note) => {
    // A note that points to the command line's option gets a link in its place.
    const [, words, pr] = note.match(/^(.*)see `--pr (\d+)`\.$/) ?? [];
    return h("p.note", pr ? [prose(words), h("a", { href: jobLink(comparison.job, { pr }) }, "compare it with production")] : prose(note));
  });
}

function difference({ before, after, difference: diff }, withheld) {
  if (!before) return null;
  if (withheld) return h("p.note", "This server withholds SQL.");
  if (!diff) return h("p.note", before.version_id === after.version_id ? "Both sides ran the same version." : "No difference is seen in what the two versions report of their code.");
  const isNext = before.version + 1 === after.version && !inCi(after);
  return [h("h3", isNext ? `What v${after.version} changed` : `The SQL of ${versionName(before)} against that of ${versionName(after)}`), sideBySide(diff)];
}
