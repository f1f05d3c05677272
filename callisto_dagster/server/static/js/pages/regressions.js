import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { METRICS, inWords, moment, ratio, splitName } from "../lib/format.js";
import { jobLink } from "../lib/links.js";
import { chart } from "../parts/chart.js";
import * as column from "../parts/columns.js";
import { badge, card, facts, jobAnchor, named, page, prose, pullAnchor } from "../parts/elements.js";
import { list } from "../parts/list.js";
import { empty, nothingYet } from "../parts/states.js";

const step = ({ metric, before, after }) => `${METRICS[metric].label} from ${METRICS[metric].format(before)} to ${METRICS[metric].format(after)}`;
const size = (found) => badge(ratio(found.ratio) + (found.ongoing ? "" : ", ended"), found.ongoing && "fails");

const COLUMNS = [
  column.text("Job", (found) => found.job_name),
  column.number("Ratio", (found) => found.ratio),
  column.time("Since", (found) => found.started_at),
  column.text("Cause", (found) => inWords(found.cause)),
  column.hidden("Namespace", (found) => found.job_namespace),
  column.hidden("Metric", (found) => found.metric),
  column.hidden("Before", (found) => found.before),
  column.hidden("After", (found) => found.after),
  column.hidden("State", (found) => (found.ongoing ? "ongoing" : "ended")),
  column.hidden("Reason", (found) => found.reason.replaceAll("`", "")),
  column.hidden("Pull request", (found) => found.pull_request && String(found.pull_request)),
  column.hidden("Commit", (found) => found.commit),
];

function comparisonLink(found) {
  const after = found.cause === "code_change" && found.version;
  return jobLink({ namespace: found.job_namespace, name: found.job_name }, { after });
}

export function regressionRow(found) {
  return h("a.row", { href: comparisonLink(found) }, named("job", splitName(found.job_name)[1], step(found)), size(found));
}

/** Finding none is good news only if there were runs to look at. */
export function noRegressions(estate) {
  if (!estate.has_runs) return nothingYet("No production runs yet, so nothing was checked", estate, "job");
  return empty("No regressions found", "No job with reported figures has become lastingly slower or costlier.", "check");
}

export async function regressionsPage(_, estate) {
  const { regressions } = await api("regressions");
  return page("Regressions", "Lasting steps up in what production jobs cost, each with its likeliest cause",
    regressions.length ? list("regressions", regressions, COLUMNS, { card: regressionCard }) : h("div.card", noRegressions(estate)));
}

function regressionCard(found) {
  const cause = found.cause === "upstream_change" && found.cause_name && { namespace: found.cause_namespace, name: found.cause_name };
  return card(h("a", { href: comparisonLink(found) }, found.job_name),
    h("div.regression",
      facts(
        ["Step", step(found)],
        ["Since", moment(found.started_at)],
        ["Cause", [badge(inWords(found.cause), "accent"), " ", prose(found.reason)]],
        ["Changed job", cause && jobAnchor(cause, { after: found.version })],
        ["Pull request", pullAnchor(found)],
        ["Commit", found.commit && h("code", found.commit.slice(0, 7))],
        ["Also up", found.other_metrics.map((metric) => METRICS[metric].label).join(", ")]),
      chart(found.metric, found.points)),
    size(found));
}
