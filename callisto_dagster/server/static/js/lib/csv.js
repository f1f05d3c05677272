// Saves rows as a CSV file.

import { h } from "./dom.js";

// A spreadsheet runs a cell that begins with one of these as a formula, even between quotes.
const FORMULA = /^\s*[=+\-@＝＋－＠]|^[\t\r\n]/;

function field(value) {
  if (typeof value === "number") return String(value);
  const text = String(value ?? "");
  return `"${FORMULA.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

export function saveCsv(name, rows) {
  const lines = rows.map((row) => `${row.map(field).join(",")}\r\n`);
  // Without the byte-order mark, Excel does not read it as UTF-8.
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  h("a", { href, download: `${name.replace(/[^\p{L}\p{N}]+/gu, "-").toLowerCase()}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
