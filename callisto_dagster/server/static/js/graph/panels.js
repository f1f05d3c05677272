// What the panel beside the graph says about a line, a dataset, a column's trail or a card's neighbours.

import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { inWords, moment, shortName, splitName } from "../lib/format.js";
import { datasetLink, fullName, jobLink } from "../lib/links.js";
import { sql } from "../parts/code.js";
import { badge, facts, filteredList, jobAnchor, named, prose } from "../parts/elements.js";
import { later } from "../parts/states.js";
import { asLines } from "./drawing.js";

const EVIDENCE = {
  parsed: "Read from the job's SQL.",
  declared: "Stated by a producer, a platform or your config.",
  inferred: "A guess: the job's logic cannot be read.",
};

export const lineTitle = ({ edges: [edge] }) => `${shortName(edge.from)} → ${shortName(edge.to)}`;
const evidenceBadge = (evidence) => badge(evidence, evidence === "inferred" && "risk");
const rowButton = (onclick, ...children) => h("button.row", { type: "button", onclick }, children);

export function linePanel({ edges }, withheld) {
  return [...Map.groupBy(edges, (edge) => edge.job && fullName(edge.job)).values()].map((same) => {
    const [edge] = same;
    return [
      facts(
        ["Evidence", [evidenceBadge(edge.evidence), " ", EVIDENCE[edge.evidence]]],
        ["Why", edge.reason && prose([...new Set(same.map((one) => one.reason))].join("; "))],
        ["Masked", edge.masked && "Hashed, encrypted or counted on the way"],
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
  return filteredList(asLines(edges), lineTitle, (line) => {
    const [{ from, to, evidence }] = line.edges;
    return rowButton(() => choose(line), h("span.names", h("strong", shortName(to)), h("span.muted", `from ${shortName(from)}`)), evidenceBadge(evidence));
  });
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
      filteredList(columns, ({ column }) => column, ({ column, type }) =>
        rowButton(() => on.column(dataset, column), h("span.names", h("strong", column)), h("span.muted", type))),
    ],
  ];
}

export function neighboursPanel(datasets, choose) {
  return [
    h("p.note", "Choose those to add to the graph."),
    filteredList(datasets, ({ name }) => name, (dataset) => {
      const [place, own] = splitName(dataset.name);
      return rowButton(() => choose(dataset), named(dataset.kind, own, place || dataset.namespace));
    }),
  ];
}
