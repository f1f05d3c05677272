import { api, view } from "../lib/api.js";
import { h, submitted } from "../lib/dom.js";
import { count, moment, plural } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { link } from "../lib/links.js";
import { card, datasetRow, list, muted, page } from "../parts/elements.js";
import { empty, later } from "../parts/states.js";
import { regressionRow } from "./regressions.js";
import { NO_REPORTS, reportRow } from "./reports.js";

export async function homePage() {
  const { estate } = await view("estate");
  if (!estate.datasets) {
    const advice = "Load events with `callisto ingest PATH`, or send them to this server and run `callisto refresh`. `callisto demo` builds a sample estate.";
    return page("Welcome to Callisto", null, h("div.card", empty("The store has no datasets yet", advice, "table")));
  }
  const all = (section) => h("a", { href: link(section) }, "See all");
  const onsubmit = submitted((form) => location.assign(link("ask", "", { q: form.get("q") })));
  return page("Your data estate", estate.newest_event_at && `Newest event: ${moment(estate.newest_event_at)}`,
    h("form.composer", { onsubmit }, icon("chat"),
      h("input", { name: "q", required: true, autocomplete: "off", "aria-label": "Question", placeholder: "Ask what breaks, or where data comes from" }),
      h("button.button.primary", "Ask")),
    h("div.figures",
      figure("Datasets", count(estate.datasets), plural(estate.columns, "known column"), link("datasets")),
      figure("Jobs", count(estate.jobs), "in production", link("regressions")),
      figure("Consumers", count(estate.consumers), "dashboards, models and more", link("datasets")),
      figure("Not yet mapped", count(estate.unmapped.length), `of ${plural(estate.namespaces.length, "namespace")}`, link("coverage"))),
    h("div.columns",
      h("div.stack",
        card("Latest reports", later(latestReports), all("reports")),
        card("Regressions", later(topRegressions), all("regressions")),
        card("Look into", h("div.chips.padded",
          estate.tags.map((tag) => h("a.chip", { href: link("tags", tag) }, `Where ${tag} flows`)),
          h("a.chip", { href: link("unused") }, "What is unused")))),
      card("Most read datasets", later(mostRead), all("datasets"))));
}

function figure(label, value, about, href) {
  return h("a.card.figure", { href }, h("span", label), h("strong", value), muted(about));
}

async function latestReports() {
  const { reports } = await api("reports", { limit: 4 });
  return reports.length ? list(reports, reportRow) : empty(...NO_REPORTS);
}

async function topRegressions() {
  const { regressions } = await api("regressions", { limit: 4 });
  return regressions.length ? list(regressions, regressionRow) : empty("None found", "", "check");
}

async function mostRead() {
  const { datasets } = await view("datasets", { limit: 7 });
  return list(datasets, (dataset) => datasetRow(dataset, muted(plural(dataset.readers, "reader"))));
}
