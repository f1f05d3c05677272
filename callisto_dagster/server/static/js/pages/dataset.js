import { exploreGraph } from "../graph/explore.js";
import { api, view } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { inWords, moment, plural } from "../lib/format.js";
import { datasetLink, fullName, link } from "../lib/links.js";
import { blocks } from "../parts/blocks.js";
import { badge, card, datasetRow, facts, filteredList, jobAnchor, outside, subject, table } from "../parts/elements.js";
import { empty, later } from "../parts/states.js";
import { jobPage, runsTable } from "./job.js";

const TABS = [[undefined, "Lineage"], ["details", "Details"], ["health", "Health"]];

export async function datasetPage(route) {
  const { name, query } = route;
  const [{ dataset: shown }, setting] = await Promise.all([api("show", { name }), view("estate")]);
  if (!shown) return jobPage(route);
  const { facts: dataset } = shown;
  const heading = subject(dataset, dataset.kind,
    badge(inWords(dataset.kind)),
    dataset.owners.map((owner) => badge(owner)),
    shown.tags.map(tagBadge),
    dataset.stale && badge("stale", "risk"),
    setting.estate.unmapped.includes(dataset.namespace) && badge("not yet mapped", "risk"));
  const tabs = h("nav.tabs", { "aria-label": "Views" }, TABS.map(([tab, label]) =>
    h("a", { href: datasetLink(dataset, { tab }), "aria-current": tab === query.tab && "page" }, label)));
  const band = h("div.band", heading, tabs);
  if (query.tab === "details") return [band, h("div.page", details(shown))];
  if (query.tab === "health") return [band, h("div.page", health(shown))];
  return [band, await exploreGraph(shown, setting, query)];
}

const tagBadge = (tag) => h("a.badge.accent", { href: link("tags", tag) }, tag);

function details({ facts: dataset, consumer, columns, written_by, upstream, downstream }) {
  const cells = ({ column, type, tags, description }) => [
    h("a", { href: datasetLink(dataset, { column }) }, column), type && h("code", type), [description, " ", tags.map(tagBadge)],
  ];
  const neighbours = (title, datasets) => card(title,
    datasets.length ? filteredList(datasets, ({ name }) => name, (one) => datasetRow(one)) : h("p.note", "None is known."));
  return h("div.columns",
    h("div.stack",
      card(dataset.schema_closed || !columns.length ? "Columns" : "Columns (there may be more)",
        columns.length ? table(["Name", "Type", "About"], columns, cells) : empty("No columns are known", "No source has described this dataset.", "column"))),
    h("div.stack",
      card("About", facts(
        ["Description", dataset.description],
        ["Name", dataset.name],
        ["Also called", dataset.aliases.map((alias) => h("div", fullName(alias)))],
        ["Written by", written_by.map((job) => h("div", jobAnchor(job)))],
        ["Last written", dataset.last_written_at && moment(dataset.last_written_at)],
        ["Last read", dataset.last_read_at && moment(dataset.last_read_at)],
        ["Schema from", dataset.schema_source],
        ["Use", consumer?.uses && `${plural(consumer.uses, "time")} in 30 days`],
        ["Address", consumer?.url && outside(consumer.url, consumer.url)])),
      neighbours("Made from", upstream),
      neighbours("Read by", downstream)));
}

function health({ facts: dataset, runs }) {
  const answer = (question) => later(async () => blocks(await view(question, { name: fullName(dataset) })));
  return [
    card("Freshness", answer("freshness")),
    card("If it is late or wrong", answer("why")),
    runs.length > 0 && card("Latest runs", runsTable(runs)),
  ];
}
