// The two ways to find something: by searching, and by browsing a namespace.

import { api, view } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, inWords, moment, plural } from "../lib/format.js";
import { link } from "../lib/links.js";
import { badge, datasetRow, list, page, table } from "../parts/elements.js";
import { matchRow } from "../parts/search-box.js";
import { empty } from "../parts/states.js";

const MOST = 1000;

export async function searchPage({ query }) {
  if (!query.q) return page("Search", null, empty("Type a name in the box above", "Tags, owners and descriptions are searched too."));
  const { matches, total } = await api("search", { text: query.q, limit: MOST });
  const about = total > matches.length ? `The best ${count(matches.length)} of ${count(total)}` : plural(total, "result");
  return page(`Results for “${query.q}”`, about,
    h("div.card", total ? list(matches, matchRow) : empty("Nothing matches", "Try fewer words, or part of a name.")));
}

export async function datasetsPage({ query: { namespace } }) {
  const [{ estate }, { datasets, total }] = await Promise.all([view("estate"), view("datasets", { namespace, limit: MOST })]);
  const chip = (one) => h("a.chip", { href: link("datasets", "", { namespace: one }), "aria-current": one === namespace && "true" }, one ?? "All");
  const cells = (dataset) => [
    datasetRow(dataset, [estate.unmapped.includes(dataset.namespace) && badge("not yet mapped", "risk"), dataset.stale && badge("stale", "risk")]),
    inWords(dataset.kind),
    dataset.owners.join(", "),
    dataset.last_written_at && moment(dataset.last_written_at),
    dataset.column_count ? count(dataset.column_count) : "",
    count(dataset.readers),
  ];
  const about = total > MOST ? `The ${count(MOST)} most read of ${count(total)}. Search finds the others.` : `${plural(total, "dataset")}, the most read first`;
  return page("Datasets", about,
    h("div.chips", [undefined, ...estate.namespaces].map(chip)),
    h("div.card", total
      ? table(["Name", "Kind", "Owners", "Last written", "Columns", "Readers"], datasets, cells, 4)
      : empty("No datasets", "`callisto ingest` and `callisto refresh` load them.", "table")));
}
