// What the panel beside the graph says about a line, a dataset, a column's trail or a card's neighbours.

import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dottedName, inWords, moment, placeOf, shortName, splitName } from "../lib/format.js";
import { datasetLink, fullName, jobLink } from "../lib/links.js";
import { sql } from "../parts/code.js";
import * as column from "../parts/columns.js";
import { facts, jobAnchor, named, nodeAnchor, prose } from "../parts/elements.js";
import { list } from "../parts/list.js";
import { later } from "../parts/states.js";
import { asLines } from "./drawing.js";

const EVIDENCE = {
  parsed: "Read from the job's SQL.",
  declared: "Stated by a producer, a platform or your config.",
  inferred: "A guess: the job's logic cannot be read.",
};

export const lineTitle = ({ edges: [edge] }) => `${shortName(edge.from)} → ${shortName(edge.to)}`;
const IN_A_PANEL = { passing: true };
const rowButton = (onclick, ...children) => h("button.row", { type: "button", onclick }, children);

export function linePanel({ edges }, withheld) {
  return [...Map.groupBy(edges, (edge) => edge.job && fullName(edge.job)).values()].map((same) => {
    const [edge] = same;
    return [
      facts(
        ["From", nodeAnchor(edge.from)],
        ["To", nodeAnchor(edge.to)],
        ["Evidence", [column.evidenceBadge(edge.evidence), " ", EVIDENCE[edge.evidence]]],
        ["Why", edge.reason && prose([...new Set(same.map((one) => one.reason))].join("; "))],
        ["The value is", edge.treatment ? edge.treatment !== "plain" && edge.treatment : edge.masked && "masked, its producer says"],
        ["Job", edge.job && jobAnchor(edge.job)],
        ["Last seen", edge.seen_in === "code" ? "In code only; no run has shown it" : edge.last_seen && moment(edge.last_seen)]),
      edge.job && [h("h3", "SQL"), withheld ? h("p.note", "This server withholds SQL.") : later(() => edgeSql(edge))],
    ];
  });
}

async function edgeSql(edge) {
  const { job } = await api("show", { name: fullName(edge.job), job: true });
  if (!job.sql.length) return h("p.note", "This job has reported no SQL.");
  const more = job.sql.length > 1 && h("p.note", h("a", { href: jobLink(edge.job) }, `All ${job.sql.length} of its scripts`));
  const table = splitName(edge.from.name)[1];
  const script = job.sql.find((text) => text.toLowerCase().includes(table.toLowerCase())) ?? job.sql[0];
  return [sql(script, [edge.from.column ?? table, edge.from_field]), more];
}

export function linesPanel(edges, choose) {
  if (!edges.length) return h("p.note", "No edges are known.");
  const first = (line) => line.edges[0];
  const cell = (line) => rowButton(() => choose(line),
    h("span.names", h("strong", dottedName(first(line).to)), h("span.muted", `from ${dottedName(first(line).from)}`)));
  return list("edges", asLines(edges), [
    column.hidden("From", (line) => dottedName(first(line).from)),
    column.text("To", (line) => dottedName(first(line).to), { cell }),
    column.evidence(first),
    column.hidden("Job", (line) => first(line).job?.name),
  ], IN_A_PANEL);
}

export function datasetPanel({ facts: dataset, columns }, edges, on) {
  return [
    facts(
      ["Name", h("a", { href: datasetLink(dataset) }, dataset.name)],
      ["Kind", `${inWords(dataset.kind)} in ${dataset.namespace}`],
      ["About", dataset.description],
      ["Owners", dataset.owners.join(", ")],
      ["Last written", dataset.last_written_at && moment(dataset.last_written_at)]),
    h("h3", "Edges"),
    linesPanel(edges, on.line),
    columns.length > 0 && [
      h("h3", "Columns"),
      list("columns", columns, [
        column.text("Name", (one) => one.column, { cell: (one) => rowButton(() => on.column(dataset, one.column), h("span.names", h("strong", one.column))) }),
        column.text("Type", (one) => one.type),
      ], IN_A_PANEL),
    ],
  ];
}

export function neighboursPanel(datasets, choose) {
  const cell = (dataset) => rowButton(() => choose(dataset), named(dataset.kind, splitName(dataset.name)[1], placeOf(dataset)));
  return [
    h("p.note", "Choose those to add to the graph."),
    list("names", datasets, [column.text("Name", ({ name }) => name, { cell }), column.hidden("Namespace", ({ namespace }) => namespace), column.kind()], IN_A_PANEL),
  ];
}
