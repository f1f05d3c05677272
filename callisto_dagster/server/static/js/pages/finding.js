// The ways to find something: by searching, and by browsing the datasets or the consumers.

import { api, view } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, dottedName, inWords, plural } from "../lib/format.js";
import { link } from "../lib/links.js";
import * as column from "../parts/columns.js";
import { badge, choice, page } from "../parts/elements.js";
import { list } from "../parts/list.js";
import { matchKind, matchRow } from "../parts/search-box.js";
import { empty, nothingYet } from "../parts/states.js";

const MOST_MATCHES = 20_000;
const SECTIONS = { datasets: "All", consumers: "Consumers", tags: "Tags", unused: "Unused" };

export function datasetSections(current) {
  return h("nav.tabs.sections", { "aria-label": "Datasets" },
    Object.entries(SECTIONS).map(([section, label]) => choice("a", label, link(section), section === current)));
}

export async function searchPage({ query: { q } }, estate) {
  if (!estate.datasets && !estate.jobs) return page("Search", null, h("div.card", nothingYet("There is nothing to search yet", estate)));
  if (!q?.trim()) return page("Search", null, empty("Type a name in the box above", "Tags, owners and descriptions are searched too."));
  const { matches, total } = await api("search", { text: q, limit: MOST_MATCHES });
  const about = total > matches.length ? `The best ${count(matches.length)} of ${count(total)}. Add a word to find the others.` : plural(total, "result");
  const columns = [
    column.text("Name", dottedName, { cell: (match) => matchRow(match), long: true }),
    column.hidden("Namespace", (match) => match.namespace),
    column.text("Kind", (match) => inWords(matchKind(match))),
    column.text("Found by", ({ matched }) => (matched === "similar" ? "similar name" : matched)),
  ];
  return page(`Results for “${q}”`, about,
    h("div.card", total ? list("results", matches, columns) : empty("Nothing matches", "Try fewer words, or part of a name.")));
}

export function warnings(dataset, estate) {
  return [
    estate.unmapped.includes(dataset.namespace) && badge("not yet mapped", "risk"),
    estate.never_read.includes(dataset.namespace) && badge("source never read", "risk"),
    dataset.stale && badge("stale", "risk"),
  ];
}

export async function datasetsPage({ query: { namespace } }, estate) {
  const datasets = await view("datasets", { namespace });
  const chip = (one) => choice("a.chip", one ?? "All namespaces", link("datasets", "", { namespace: one }), one === namespace);
  const columns = [
    ...column.dataset("Name", undefined, (dataset) => warnings(dataset, estate)),
    column.kind(),
    column.owners(),
    column.time("Last written", (dataset) => dataset.last_written_at),
    column.number("Columns", (dataset) => dataset.column_count || null),
    column.number("Readers", (dataset) => dataset.readers),
  ];
  const none = estate.datasets ? empty("No dataset is known in this namespace", "", "table") : nothingYet("No datasets yet", estate);
  return page("Datasets", datasets.length > 0 && `${plural(datasets.length, "dataset")}, the most read first`,
    datasetSections("datasets"),
    estate.namespaces.length > 1 && h("div.chips", [undefined, ...estate.namespaces].map(chip)),
    h("div.card", datasets.length ? list("datasets", datasets, columns) : none));
}

export async function consumersPage(_, estate) {
  const consumers = await view("consumers");
  const columns = [
    ...column.dataset("Name", undefined, (consumer) => warnings(consumer, estate)),
    column.kind(),
    column.owners(),
    column.time("Last used", (consumer) => consumer.last_used_at),
    column.number("Uses in 30 days", (consumer) => consumer.uses),
    column.number("Datasets read", (consumer) => consumer.reads),
  ];
  const advice = "They are found in Snowflake's query history, dbt's exposures, LookML, Tableau workbooks and the registry file.";
  const none = estate.datasets ? empty("No consumers are known", advice, "dashboard") : nothingYet("No consumers yet", estate, "dashboard");
  return page("Consumers", "Dashboards, models, syncs and other readers outside the pipelines, the most used first",
    datasetSections("consumers"),
    h("div.card", consumers.length ? list("consumers", consumers, columns) : none));
}
