import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { METRICS, inWords, moment, ratio, splitName } from "../lib/format.js";
import { jobLink } from "../lib/links.js";
import { chart } from "../parts/chart.js";
import { badge, card, facts, named, page, paged, prose } from "../parts/elements.js";
import { pullRequestNamer } from "../parts/pull-requests.js";
import { empty } from "../parts/states.js";

const step = ({ metric, before, after }) => `${METRICS[metric].label} from ${METRICS[metric].format(before)} to ${METRICS[metric].format(after)}`;
const size = (found) => badge(ratio(found.ratio) + (found.ongoing ? "" : ", ended"), found.ongoing && "fails");

function comparisonLink(found) {
  const after = found.cause === "code_change" && found.version;
  return jobLink({ namespace: found.job_namespace, name: found.job_name }, { after });
}

export function regressionRow(found) {
  return h("a.row", { href: comparisonLink(found) }, named("job", splitName(found.job_name)[1], step(found)), size(found));
}

export async function regressionsPage() {
  const [{ regressions }, pullRequest] = await Promise.all([api("regressions"), pullRequestNamer()]);
  const cards = h("div.stack");
  return page("Regressions", "Lasting steps up in what production jobs cost, each with its likeliest cause",
    regressions.length
      ? [cards, paged(cards, regressions, (found) => regressionCard(found, pullRequest))]
      : h("div.card", empty("No regressions found", "No job with reported figures has become lastingly slower or costlier.", "check")));
}

function regressionCard(found, pullRequest) {
  return card(h("a", { href: comparisonLink(found) }, found.job_name),
    h("div.regression",
      facts(
        ["Step", step(found)],
        ["Since", moment(found.started_at)],
        ["Cause", [badge(inWords(found.cause), "accent"), " ", prose(found.reason)]],
        ["Pull request", pullRequest(found)],
        ["Commit", found.commit && h("code", found.commit.slice(0, 7))],
        ["Also up", found.other_metrics.map((metric) => METRICS[metric].label).join(", ")]),
      chart(found.metric, found.points)),
    size(found));
}
