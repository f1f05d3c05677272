import { api, view } from "../lib/api.js";
import { h, submitted } from "../lib/dom.js";
import { count, moment, plural } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { link } from "../lib/links.js";
import { card, datasetRow, muted, page } from "../parts/elements.js";
import { later, nothingYet } from "../parts/states.js";
import { noRegressions, regressionRow } from "./regressions.js";
import { noReports, reportRow } from "./reports.js";

const MOST_TAGS = 8;

export function homePage(_, estate) {
  if (!estate.datasets) return page("Welcome to Callisto", null, h("div.card", nothingYet("The store has no datasets yet", estate)));
  const all = (section) => h("a", { href: link(section), "aria-label": `See all ${section}` }, "See all");
  const onsubmit = submitted((form) => location.assign(link("ask", "", { q: form.get("q") })));
  const neverRead = estate.never_read.length > 0 && `; ${count(estate.never_read.length)} never read`;
  return page("Your data estate", estate.newest_event_at && `Newest event: ${moment(estate.newest_event_at)}`,
    h("form.composer", { onsubmit }, icon("chat"),
      h("input", { name: "q", required: true, autocomplete: "off", "aria-label": "Question", placeholder: "Ask what breaks, or where data comes from" }),
      h("button.button.primary", "Ask")),
    h("div.figures",
      figure("Datasets", estate.datasets, plural(estate.columns, "known column"), "datasets"),
      figure("Jobs", estate.jobs, "in production", "jobs"),
      figure("Consumers", estate.consumers, "dashboards, models and more", "consumers"),
      figure("Not yet mapped", estate.unmapped.length, [`of ${plural(estate.namespaces.length, "namespace")}`, neverRead], "coverage")),
    h("div.columns",
      h("div.stack",
        card("Latest reports", later(latestReports), all("reports")),
        card("Regressions", later(() => topRegressions(estate)), all("regressions")),
        card("Look into", later(topics))),
      card("Most read datasets", later(mostRead), all("datasets"))));
}

function figure(label, value, about, section) {
  return h("a.card.figure", { href: link(section) }, h("span", label), h("strong", count(value)), muted(about));
}

async function latestReports() {
  const { reports } = await api("reports", { limit: 4 });
  return reports.length ? reports.map(reportRow) : noReports();
}

async function topRegressions(estate) {
  const { regressions } = await api("regressions", { limit: 4 });
  return regressions.length ? regressions.map(regressionRow) : noRegressions(estate);
}

async function topics() {
  const tags = await view("tags");
  return h("div.chips.padded",
    tags.slice(0, MOST_TAGS).map(({ tag }) => h("a.chip", { href: link("tags", tag) }, `Where ${tag} flows`)),
    tags.length > MOST_TAGS && h("a.chip", { href: link("tags") }, `All ${count(tags.length)} tags`),
    h("a.chip", { href: link("unused") }, "What is unused"));
}

async function mostRead() {
  const datasets = await view("datasets", { limit: 7 });
  return datasets.map((dataset) => datasetRow(dataset, muted(plural(dataset.readers, "reader"))));
}
