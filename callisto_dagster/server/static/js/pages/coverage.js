import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, moment, plural, span } from "../lib/format.js";
import { datasetLink, link } from "../lib/links.js";
import { plainCode } from "../parts/code.js";
import { badge, card, jobAnchor, muted, page, prose, table } from "../parts/elements.js";
import { empty } from "../parts/states.js";

const EDGES = [["parsed", "parsed"], ["declared", "declared"], ["inferred", "inferred"], ["table_only", "without columns"]];

export async function coveragePage() {
  const { namespaces, unparsed, stale, code_only, runtime_only, gaps } = await api("coverage");
  if (!namespaces.length) return page("Coverage", null, h("div.card", empty("Nothing is known yet", "`callisto ingest` and `callisto refresh` load lineage.")));
  const mapped = namespaces.filter(({ status }) => status === "mapped").length;
  const section = (title, headers, items, cells) => items.length > 0 && card(title, table(headers, items, cells), badge(count(items.length)));
  const anchor = (dataset) => h("a", { href: datasetLink(dataset) }, dataset.name);
  const edges = (title, items) => section(title, ["From", "To", "Job"], items, (edge) => [anchor(edge.from), anchor(edge.to), edge.job && jobAnchor(edge.job)]);
  return page("Coverage", `${count(mapped)} of ${plural(namespaces.length, "namespace")} mapped. One that is not may hold readers that Callisto cannot see.`,
    h("div.namespaces", namespaces.map(namespaceCard)),
    section("What sources could not see", ["Namespace", "Why"], gaps, (gap) => [gap.namespace, prose(gap.reason)]),
    section("SQL that could not be read", ["Job", "File", "Why"], unparsed, (one) => [jobAnchor(one.job), one.file, prose(one.reason)]),
    section("Jobs that have gone quiet", ["Job", "Last run", "Usually every"], stale, (one) => [jobAnchor(one.job), moment(one.last_seen), span(one.cadence_s)]),
    edges("In code, but never seen to run", code_only),
    edges("Seen to run, but not in code", runtime_only));
}

function namespaceCard(row) {
  const kinds = EDGES.map(([kind, label]) => ({ kind, label, edges: row[`${kind}_edges`] })).filter(({ edges }) => edges);
  return card(h("a", { href: link("datasets", "", { namespace: row.namespace }) }, row.namespace),
    h("div.stack.padded",
      h("p", `${plural(row.datasets, "dataset")}, ${count(row.datasets_with_columns)} with all columns known · ${plural(row.jobs, "job")}`),
      h("div.shares", kinds.map(({ kind, edges }) => h("i", { class: kind, style: { flexGrow: edges } }))),
      h("p.key", kinds.length ? [muted("Edges:"), kinds.map(({ kind, label, edges }) => h("span", h("i", { class: kind }), `${count(edges)} ${label}`))] : muted("No edges")),
      row.config ? h("details", h("summary", "Map it in callisto.toml"), plainCode(row.config)) : row.mapped_by && h("p.muted", `Mapped by ${row.mapped_by}`)),
    row.status === "mapped" ? badge("mapped", "good") : badge("not yet mapped", "risk"));
}
