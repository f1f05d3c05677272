// The tags, and where the data of one flows.

import { picture } from "../graph/picture.js";
import { view } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, dottedName, plural } from "../lib/format.js";
import { fullName, link } from "../lib/links.js";
import { blocks } from "../parts/blocks.js";
import * as column from "../parts/columns.js";
import { badge, card, muted, page } from "../parts/elements.js";
import { list } from "../parts/list.js";
import { reachedColumns } from "../parts/reached.js";
import { empty } from "../parts/states.js";
import { datasetSections } from "./finding.js";

const TONES = { copied: "fails", transformed: "fails", reversible: "risk", masked: "good", hashed: "good", aggregated: "good", selects_rows: "neutral" };
const EXPOSURES = Object.keys(TONES);

export async function tagsPage() {
  const tags = await view("tags");
  const name = column.text("Tag", ({ tag }) => tag, { cell: ({ tag }) => h("a", { href: link("tags", tag) }, tag), long: true });
  return page("Tags", "Choose one to see everywhere that its data flows", datasetSections("tags"),
    h("div.card", tags.length
      ? list("tags", tags, [name, column.number("Datasets", (row) => row.datasets), column.number("Columns", (row) => row.columns)])
      : empty("Nothing is tagged yet", "Tags come from Snowflake's TAG_REFERENCES, from the `tags` facet and from the registry file.")));
}

/** `how` is the server's words, such as "plain, transformed". A badge has room for the first of them. */
function mark({ place, how }) {
  if (place.masked_by) return { node: place.node, word: "masked", tone: "good" };
  const tone = place.possible && TONES[place.exposure] === "fails" ? "risk" : TONES[place.exposure];
  return { node: place.node, word: how.split(/[,:]| by /)[0], tone };
}

const how = column.text("How", (row) => row.how.replaceAll("`", ""), {
  cell: (row) => badge(row.how.replaceAll("`", ""), mark(row).tone),
  sortBy: ({ place }) => 2 * EXPOSURES.indexOf(place.masked_by ? "masked" : place.exposure) + Number(place.possible),
});

export async function tagPage({ name: tag }, estate) {
  const { summary, sources, masked, datasets, places, graph, not_drawn } = await view("tagged", { tag });
  // That a dataset also filters by the data is not worth a banner where its columns hold some.
  const withColumns = new Set(datasets.filter((row) => row.columns.length).map((row) => fullName(row.dataset)));
  const isNews = ({ place }) => place.node.column || place.exposure !== "selects_rows" || !withColumns.has(fullName(place.node));
  const marks = [...places.filter(isNews).map(mark), ...sources.map((node) => ({ node, tone: "accent", word: "tagged" }))];
  const totals = [...Map.groupBy(datasets.toSorted((one, other) => how.sortBy(one) - how.sortBy(other)).map(mark), ({ word }) => word)];
  const policies = new Map(masked.map(({ node, policy }) => [dottedName(node), policy]));
  const namespace = (of) => column.hidden("Namespace", (row) => of(row).namespace);
  return page(`Where ${tag} flows`, null,
    h("div.card", blocks(summary), totals.length > 0 &&
      h("div.badges.totals", muted("Datasets, by their most exposed column:"), totals.map(([word, same]) => badge(`${word}: ${count(same.length)}`, same[0].tone)))),
    card("The flow", picture(graph, marks, estate), not_drawn > 0 && muted(`Not drawn: ${plural(not_drawn, "more dataset")}, listed below`)),
    datasets.length > 0 && card("Datasets that it reaches", list("datasets", datasets, reachedColumns(how))),
    places.length > 0 && card("Column by column", list("columns", places, [
      column.node("Reaches", ({ place }) => place.node),
      namespace(({ place }) => place.node),
      how,
      column.node("From", ({ place }) => place.origin),
      column.evidence(({ place }) => place),
      column.number("Hops", ({ place }) => place.hops),
    ])),
    card("What is tagged", list("tagged columns", sources, [
      column.node("Name", (node) => node),
      namespace((node) => node),
      masked.length > 0 && column.text("Masking policy", (node) => policies.get(dottedName(node))),
    ])));
}
