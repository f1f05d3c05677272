import { exploreGraph } from "../graph/explore.js";
import { api, view } from "../lib/api.js";
import { fill, h, refill } from "../lib/dom.js";
import { inWords, moment, plural, shortName } from "../lib/format.js";
import { currentRoute, datasetLink, fullName, remember } from "../lib/links.js";
import { blocks } from "../parts/blocks.js";
import * as column from "../parts/columns.js";
import { badge, card, choice, facts, jobAnchor, outside, subject, tagBadge } from "../parts/elements.js";
import { list } from "../parts/list.js";
import { reachedColumns } from "../parts/reached.js";
import { runsList } from "../parts/runs.js";
import { empty, later } from "../parts/states.js";
import { warnings } from "./finding.js";
import { jobPage } from "./job.js";

const TABS = new Map([[undefined, "Lineage"], ["consumers", "Consumers"], ["details", "Details"], ["health", "Health"]]);

export async function datasetPage(route, estate) {
  const { dataset: shown } = await api("show", { name: route.name });
  if (!shown) return jobPage(route, estate);
  const { facts: dataset } = shown;
  // The name may have ended in a column, as in `stg_orders.amount`.
  const query = { ...route.query, column: route.query.column ?? shown.column };
  if (shown.column && currentRoute().name === route.name) history.replaceState(history.state, "", datasetLink(dataset, query));
  const current = TABS.has(query.tab) ? query.tab : undefined;
  const tabs = h("nav.tabs", { "aria-label": "Views" });
  // Each tab's link holds the rest of the address, so that the followed column stays.
  const drawTabs = (state) => refill(tabs, [...TABS].map(([tab, label]) => choice("a", label, datasetLink(dataset, { ...state, tab }), tab === current)));
  const keep = (state, options) => {
    remember(state, options);
    drawTabs(currentRoute().query);
  };
  drawTabs(query);
  const heading = subject(dataset, dataset.kind,
    badge(inWords(dataset.kind)), dataset.owners.map((owner) => badge(owner)), shown.tags.map(tagBadge), warnings(dataset, estate));
  const band = h("div.band", heading, tabs);
  const followed = query.in ? undefined : query.column;
  if (current === "consumers") return [band, h("div.page", consumers(shown, query, keep))];
  if (current === "details") return [band, h("div.page", details(shown, followed))];
  if (current === "health") return [band, h("div.page", health(shown, followed))];
  return [band, await exploreGraph(shown, estate, query, keep)];
}

function consumers({ facts: dataset, columns }, query, keep) {
  const body = h("div");
  const draw = (name, followed) => fill(body, later(async () => downstream(await view("downstream", { name, column: followed }), followed)));
  const onchange = ({ target }) => {
    keep({ column: target.value, in: null }, { step: true });
    draw(fullName(dataset), target.value);
  };
  // The followed column may be one that the schema does not list, or one of another dataset.
  const own = !query.in && query.column;
  const names = new Set([...columns.map((one) => one.column), own].filter(Boolean));
  const select = h("select", { "aria-label": "Column", onchange },
    query.in && h("option", { hidden: true, selected: true }, shortName({ name: query.in.split("/").at(-1), column: query.column })),
    h("option", { value: "" }, "The whole dataset"),
    [...names].map((name) => h("option", { value: name, selected: name === own }, name)));
  draw(query.in ?? fullName(dataset), query.column);
  return card("Consumers, and all else downstream", body, select);
}

function use({ place }) {
  if (place.exposure === "selects_rows") return "decides its rows";
  return place.possible ? "may be used" : "is used";
}

function downstream(rows, followed) {
  const what = followed ? `the column ${followed}` : "this dataset";
  if (!rows.length) return empty(`Nothing is known to read ${what}`, "`callisto coverage` shows where a reader could be unseen.", "dashboard");
  const found = rows.filter((row) => row.is_consumer).length;
  const how = followed && column.text("The column", use, { cell: (row) => badge(use(row), row.place.possible && "risk") });
  return [
    h("p.note", `${plural(found, "consumer")} and ${plural(rows.length - found, "other dataset")} depend on ${what}. Consumers come first, then the nearest.`),
    list("downstream datasets", rows, reachedColumns(how)),
  ];
}

function details({ facts: dataset, consumer, columns, written_by, upstream, downstream: readers }, followed) {
  const neighbours = (title, noun, datasets) => card(title,
    datasets.length ? list(noun, datasets, [...column.dataset("Name"), column.kind()]) : h("p.note", "None is known."));
  return h("div.columns",
    card(dataset.schema_closed || !columns.length ? "Columns" : "Columns (there may be more)",
      columns.length ? columnsList(dataset, columns, followed) : empty("No columns are known", "No source has described this dataset.", "column")),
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
      neighbours("Made from", "sources", upstream),
      neighbours("Read by", "readers", readers)));
}

function columnsList(dataset, columns, followed) {
  const name = (one) => [h("a", { href: datasetLink(dataset, { column: one.column }) }, one.column), one.column === followed && [" ", badge("followed", "accent")]];
  const about = (one) => [one.description, one.tags.map((tag) => [" ", tagBadge(tag)])];
  return list("columns", columns, [
    column.text("Name", (one) => one.column, { cell: name, long: true }),
    columns.some((one) => one.type) && column.text("Type", (one) => one.type, { cell: (one) => one.type && h("code", one.type) }),
    columns.some((one) => one.description || one.tags.length) &&
      column.text("About", (one) => [one.description, ...one.tags].filter(Boolean).join(" "), { cell: about, long: true }),
  ]);
}

function health({ facts: dataset, runs }, followed) {
  const answer = (question, more) => later(async () => blocks(await view(question, { name: fullName(dataset), ...more })));
  return [
    card("Freshness", answer("freshness")),
    card(`If ${followed ?? "it"} is late or wrong`, answer("why", { column: followed })),
    runs.length > 0 && card("Latest runs", runsList(runs, { withJobs: true })),
  ];
}
