// The tables and columns that nothing reads.

import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { moment, plural } from "../lib/format.js";
import { datasetLink, link } from "../lib/links.js";
import * as column from "../parts/columns.js";
import { card, choice, facts, page, prose } from "../parts/elements.js";
import { list } from "../parts/list.js";
import { nothingYet } from "../parts/states.js";
import { datasetSections } from "./finding.js";

const CERTAINTIES = ["high", "medium", "low"];
const certainty = column.text("Certainty", (row) => row.certainty, { sortBy: (row) => CERTAINTIES.indexOf(row.certainty) });

export async function unusedPage({ query: { days = "30" } }, estate) {
  const { since, tables, columns, sight } = await api("unused", { days });
  if (!since) return page("Unused", null, datasetSections("unused"), h("div.card", nothingYet("No runs or queries yet, so nothing can be called unused", estate)));
  const unread = columns.flatMap(({ dataset, columns: names, certainty }) => names.map((name) => ({ dataset, name, certainty })));
  const period = (one) => choice("a.chip", `${one} days`, link("unused", "", { days: one }), one === days);
  const found = `${plural(tables.length, "table")} and ${plural(unread.length, "column")} of other tables`;
  return page("Unused", `No read of ${found} was seen in ${plural(Number(days), "day")}, since ${moment(since)}.`,
    h("div.toolbar", datasetSections("unused"), h("div.chips", ["7", "30", "90"].map(period))),
    tables.length > 0 && card("Tables, the costliest first", tablesList(tables)),
    unread.length > 0 && card("Columns of tables that are in use", columnsList(unread)),
    sight.length > 0 && card("How certain this is", h("div.reasons", facts(...sight.map((one) => [one.namespace, [h("strong", one.certainty), ": ", prose(one.reason)]])))));
}

function tablesList(tables) {
  const cost = (row) => row.cost;
  const isReported = (metric) => tables.some((row) => typeof row.cost?.[metric] === "number");
  return list("unused tables", tables, [
    ...column.dataset("Table", (row) => ({ ...row.dataset, kind: "table" })),
    column.time("Last read", (row) => row.last_read_at, "never seen"),
    certainty,
    tables.some((row) => row.owners.length) && column.owners(),
    column.hidden("Jobs", (row) => row.jobs.map(({ name }) => name).join(", ")),
    column.number("Runs", (row) => row.cost?.runs),
    ...["duration_ms", "bytes_scanned", "credits"].filter(isReported).map((metric) => column.metric(metric, cost)),
  ]);
}

function columnsList(unread) {
  return list("unused columns", unread, [
    column.node("Table", (row) => row.dataset),
    column.hidden("Namespace", (row) => row.dataset.namespace),
    column.text("Column", (row) => row.name, { cell: (row) => h("a", { href: datasetLink(row.dataset, { column: row.name }) }, row.name) }),
    certainty,
  ]);
}
