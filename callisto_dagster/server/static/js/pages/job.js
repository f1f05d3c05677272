import { api, view } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { METRICS, count, duration, moment, span } from "../lib/format.js";
import { datasetLink, fullName, jobLink } from "../lib/links.js";
import { chart } from "../parts/chart.js";
import { sql } from "../parts/code.js";
import { comparer } from "../parts/comparison.js";
import { badge, card, facts, muted, prose, subject, table } from "../parts/elements.js";
import { pullRequestNamer } from "../parts/pull-requests.js";
import { empty, later } from "../parts/states.js";

const STATES = { COMPLETE: ["succeeded", "good"], FAIL: ["failed", "fails"], ABORT: ["aborted", "fails"], RUNNING: ["running", "accent"] };

export async function jobPage({ name, query }) {
  const [{ job: shown }, { withhold_sql }] = await Promise.all([api("show", { name, job: true }), view("estate")]);
  const { facts: job, runs } = shown;
  const history = runs.length ? await api("history", { job: fullName(job) }) : null;
  const datasets = (some) => some.map((dataset) => h("div", h("a", { href: datasetLink(dataset) }, dataset.name)));
  const badges = [job.integration ?? job.kind, ...job.owners].map((text) => badge(text));
  return [
    h("div.band", subject(job, "job", badges, job.stale && badge("stale", "risk"))),
    h("div.page",
      h("div.card.summary", facts(
        ["About", job.description],
        ["Reads", datasets(job.inputs)],
        ["Writes", datasets(job.outputs)],
        ["Runs", job.cadence_s && `Every ${span(job.cadence_s)}`],
        ["Last run", job.last_seen && moment(job.last_seen)],
        ["Code", job.code_path],
        ["Not read in full", job.problem && prose(job.problem)])),
      history ? [
        comparer(history, query, withhold_sql),
        card("Successful runs in production", later(() => charts(job))),
        card("Versions", later(async () => versionsTable(history, await pullRequestNamer()))),
      ] : h("div.card", empty("No runs are reported", "Versions and charts appear once a producer reports this job's runs.", "job")),
      shown.sql.length > 0 && card("SQL", shown.sql.slice(0, 20).map((script) => sql(script)), shown.sql.length > 20 && muted(`The latest 20 of ${count(shown.sql.length)}`)),
      runs.length > 0 && card("Latest runs", runsTable(runs))),
  ];
}

async function charts(job) {
  const runs = await view("runs", { job: fullName(job) });
  const drawn = Object.keys(METRICS).map((metric) => {
    const points = runs
      .filter((run) => typeof run[metric] === "number")
      .map((run) => ({ at: run.started_at, value: run[metric], version: run.version }));
    return points.length > 0 && chart(metric, points);
  });
  return drawn.some(Boolean) ? h("div.charts", drawn) : h("p.note", "No run has reported figures.");
}

function versionsTable({ job, versions }, pullRequest) {
  const metrics = ["duration_ms", "rows_returned", "bytes_scanned"];
  const cells = ({ figures, current }) => [
    [h("a", { href: jobLink(job, { after: figures.version }) }, `v${figures.version}`), " ",
      current && badge("current", "good"), figures.provisional && badge("not in production", "accent")],
    moment(figures.first_run_at),
    [figures.commit && h("code", figures.commit.slice(0, 7)), " ", pullRequest(figures)],
    count(figures.runs),
    ...metrics.map((metric) => METRICS[metric].format(figures[metric])),
  ];
  return table(["Version", "First run", "Change", "Runs", ...metrics.map((metric) => METRICS[metric].label)], versions.toReversed(), cells, 3);
}

export function runsTable(runs) {
  const cells = (run) => [
    h("a", { href: jobLink(run.job) }, moment(run.started_at)),
    badge(...STATES[run.state]),
    run.version && `v${run.version}`,
    duration(run.duration_ms),
    count(run.rows_returned),
  ];
  return table(["Started", "State", "Version", "Duration", "Rows"], runs, cells, 3);
}
