// Columns that several lists have. `of(row)` picks the part of a row that a column is about.

import { h } from "../lib/dom.js";
import { METRICS, count, dottedName, inWords, moment } from "../lib/format.js";
import { badge, datasetRow, jobAnchor, muted, nodeAnchor, prose, pullAnchor } from "./elements.js";

const UNITS = { duration_ms: "ms", bytes_scanned: "bytes", bytes_returned: "bytes" };
const STATES = { COMPLETE: ["succeeded", "good"], FAIL: ["failed", "fails"], ABORT: ["aborted", "fails"], RUNNING: ["running", "accent"] };
const itself = (row) => row;

export const text = (label, value, more) => ({ label, value, ...more });
export const hidden = (label, value) => ({ label, value, hidden: true });
export const number = (label, value) => ({ label, value, number: true, cell: (row) => typeof value(row) === "number" && count(value(row)) });
export const time = (label, value, never) => ({ label, value, cell: (row) => (value(row) ? h("time", moment(value(row))) : never && muted(never)) });
export const owners = (of = itself) => text("Owners", (row) => of(row).owners?.join(", "));
export const kind = (of = itself) => text("Kind", (row) => inWords(of(row).kind));
export const job = (label, of) => text(label, (row) => of(row)?.name, { cell: (row) => of(row) && jobAnchor(of(row)), long: true });
export const node = (label, of) => text(label, (row) => dottedName(of(row)), { cell: (row) => nodeAnchor(of(row)), long: true });
export const pullRequest = (of = itself) => text("Pull request", (row) => of(row).pull_request && String(of(row).pull_request), { cell: (row) => pullAnchor(of(row)) });
export const evidenceBadge = (evidence) => badge(evidence, evidence === "inferred" && "risk");
export const evidence = (of = itself) => text("Evidence", (row) => of(row).evidence, { cell: (row) => evidenceBadge(of(row).evidence) });
export const state = (label, value) => text(label, (row) => STATES[value(row)]?.[0], { cell: (row) => value(row) && badge(...STATES[value(row)]) });

/** A sentence from the server, whose names are between backticks. */
export const sentence = (label, value) => text(label, (row) => value(row)?.replaceAll("`", ""), { cell: (row) => prose(value(row) ?? ""), long: true });

export function metric(name, of = itself) {
  const { label, format } = METRICS[name];
  return { label, unit: UNITS[name], number: true, value: (row) => of(row)?.[name], cell: (row) => of(row) && format(of(row)[name]) };
}

/** The name as a link, and the namespace for the filter and the CSV. `aside(row)` may add badges. */
export function dataset(label, of = itself, aside = () => null, parameters = () => ({})) {
  return [
    text(label, (row) => of(row).name, { cell: (row) => datasetRow(of(row), aside(row), parameters(row)), long: true }),
    hidden("Namespace", (row) => of(row).namespace),
  ];
}
