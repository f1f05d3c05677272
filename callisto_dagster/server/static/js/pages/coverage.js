import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, plural, span } from "../lib/format.js";
import { link } from "../lib/links.js";
import { copyableCode } from "../parts/code.js";
import * as column from "../parts/columns.js";
import { badge, card, muted, page, prose } from "../parts/elements.js";
import { list } from "../parts/list.js";
import { nothingYet } from "../parts/states.js";

const EDGES = [["parsed", "parsed"], ["declared", "declared"], ["inferred", "inferred"], ["table_only", "without columns"]];
const TONES = { mapped: "good", "not yet mapped": "risk", "never read": "fails" };
const namespaceAnchor = ({ namespace }) => h("a", { href: link("datasets", "", { namespace }) }, namespace);

const NAMESPACE = column.text("Namespace", (row) => row.namespace, { cell: namespaceAnchor, long: true });
const JOB = column.job("Job", (row) => row.job);
const WHY = column.sentence("Why", (row) => row.reason);
const EDGE = [column.node("From", (edge) => edge.from), column.node("To", (edge) => edge.to), JOB];
const NAMESPACES = [
  NAMESPACE,
  column.text("Status", (row) => row.status),
  column.number("Datasets", (row) => row.datasets),
  column.number("Jobs", (row) => row.jobs),
  column.hidden("Mapped by", (row) => row.mapped_by),
  ...EDGES.map(([kind, label]) => column.hidden(`Edges ${label}`, (row) => row[`${kind}_edges`])),
];

export async function coveragePage(_, estate) {
  const { namespaces, unparsed, stale, code_only, runtime_only, gaps, never_read } = await api("coverage");
  if (!namespaces.length) return page("Coverage", null, h("div.card", nothingYet("Nothing is known yet", estate)));
  const causes = new Map(never_read.map(({ namespace, reason }) => [namespace, reason]));
  const rows = namespaces
    .map((row) => ({ ...row, cause: causes.get(row.namespace), status: causes.has(row.namespace) ? "never read" : row.status.replaceAll("_", " ") }))
    .toSorted((one, other) => (one.status === "mapped") - (other.status === "mapped"));
  const mapped = rows.filter(({ status }) => status === "mapped").length;
  const section = (title, noun, items, columns) => items.length > 0 && card(title, list(noun, items, columns));
  const cadence = { label: "Usually every", unit: "s", number: true, value: (row) => row.cadence_s, cell: (row) => span(row.cadence_s) };
  return page("Coverage", `${count(mapped)} of ${plural(rows.length, "namespace")} mapped. One that is not may hold readers that Callisto cannot see.`,
    h("div.namespaces", list("namespaces", rows, NAMESPACES, { card: namespaceCard })),
    section("What sources could not see", "gaps", gaps, [NAMESPACE, WHY]),
    section("SQL that could not be read", "unread jobs", unparsed, [JOB, column.text("File", (row) => row.file, { long: true }), WHY]),
    section("Jobs that have gone quiet", "quiet jobs", stale, [JOB, column.time("Last run", (row) => row.last_seen), cadence]),
    section("In code, but never seen to run", "edges only in code", code_only, EDGE),
    section("Seen to run, but not in code", "edges not in code", runtime_only, EDGE));
}

function namespaceCard(row) {
  const kinds = EDGES.map(([kind, label]) => ({ kind, label, edges: row[`${kind}_edges`] })).filter(({ edges }) => edges);
  return card(namespaceAnchor(row),
    h("div.stack.padded",
      h("p", `${plural(row.datasets, "dataset")}, ${count(row.datasets_with_columns)} with all columns known · ${plural(row.jobs, "job")}`),
      h("div.shares", kinds.map(({ kind, edges }) => h("i", { class: kind, style: { flexGrow: edges } }))),
      h("p.key", kinds.length ? [muted("Edges:"), kinds.map(({ kind, label, edges }) => h("span", h("i", { class: kind }), `${count(edges)} ${label}`))] : muted("No edges")),
      mapping(row)),
    badge(row.status, TONES[row.status]));
}

function mapping({ cause, config, mapped_by }) {
  if (cause) return h("p.failed", `It is in ${mapped_by}, but nothing has been read from it. `, prose(cause));
  if (config) return h("details", h("summary", "Map it in callisto.toml"), copyableCode(config));
  return h("p.muted", mapped_by === "[[namespaces]]" ? "Declared in [[namespaces]]. No source reads it." : `Mapped by ${mapped_by}`);
}
