// Two versions of a job side by side: their figures, and what changed in the SQL.

import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { METRICS, plural, ratio } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { fullName, jobLink, remember } from "../lib/links.js";
import { sideBySide } from "./code.js";
import { badge, card, muted, prose, table } from "./elements.js";
import { later } from "./states.js";

export function comparer({ job, versions }, query, withheld) {
  const choice = (label) => h("select", { "aria-label": label, onchange: choose },
    versions.map(({ figures }) => h("option", { value: figures.version }, `v${figures.version}`)));
  const [earlier, newer, body] = [choice("Earlier version"), choice("Later version"), h("div")];

  function compare({ before, after, pr }) {
    fill(body, later(async () => {
      const comparison = await api("compare", { job: fullName(job), before, after, pr });
      [earlier.value, newer.value] = [comparison.before?.version, comparison.after?.version];
      return [figuresTable(comparison), notes(comparison), differences(versions, comparison, withheld)];
    }));
  }

  function choose() {
    const chosen = { before: earlier.value, after: newer.value, pr: null };
    remember(chosen);
    compare(chosen);
  }

  compare(query);
  return card("Versions side by side", body, versions.length > 1 && h("div.choices", earlier, icon("arrow"), newer));
}

function figuresTable({ before, after, changes }) {
  const side = (figures) => figures
    ? `v${figures.version}, ${figures.environment === "preview" ? "in CI" : figures.environment} (${plural(figures.runs, "run")})`
    : "No other version";
  const cells = (change) => {
    const { label, format } = METRICS[change.metric];
    const most = Math.max(change.before?.median ?? 0, change.after?.median ?? 0) || 1;
    const measured = (spread, which) => spread
      ? h("div.measure", { title: `${format(spread.low)} to ${format(spread.high)}, from ${spread.source}` },
        h("span", format(spread.median)), h("span.track", h("i", { class: which, style: { width: `${(100 * spread.median) / most}%` } })))
      : muted(format(null));
    return [[label, change.dataset && muted(` ${change.dataset}`)], measured(change.before, "before"), measured(change.after, "after"), verdict(change)];
  };
  return table(["Median", side(before), side(after), "Change"], changes, cells, 3);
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

function differences(versions, { before, after }, withheld) {
  if (!before || !after) return null;
  if (withheld) return h("p.note", "This server withholds SQL.");
  const [low, high] = [Math.min(before.version, after.version), Math.max(before.version, after.version)];
  return versions
    .filter(({ figures: { version }, difference }) => difference && low < version && version <= high)
    .map(({ figures, difference }) => [h("h3", `What v${figures.version} changed`), sideBySide(difference)]);
}
