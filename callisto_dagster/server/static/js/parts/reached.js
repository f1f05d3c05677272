// The columns of a list of the datasets that some data gets to.

import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { datasetLink } from "../lib/links.js";
import * as column from "./columns.js";

const MOST_COLUMNS = 4;

function columnLinks({ dataset, columns }) {
  const links = columns.map((name, at) => [at > 0 && ", ", h("a", { href: datasetLink(dataset, { column: name }) }, name)]);
  return links.length > MOST_COLUMNS ? h("details", h("summary", `${count(links.length)} columns`), links) : links;
}

/** A row is {dataset, place, columns}, and `how` is the column that says what becomes of the data there. */
export function reachedColumns(how) {
  const dataset = (row) => row.dataset;
  return [
    ...column.dataset("Name", dataset),
    column.kind(dataset),
    how,
    how && column.text("Columns", (row) => row.columns.join(", "), { cell: columnLinks, long: true }),
    column.evidence((row) => row.place),
    column.owners(dataset),
    column.hidden("Job", (row) => row.place.job?.name),
    column.number("Hops", (row) => row.place.hops),
  ];
}
