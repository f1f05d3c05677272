// The list of jobs, and the page of one.

import { api, view } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { METRICS, count, moment, placeOf, plural, span, splitName } from "../lib/format.js";
import { fullName, jobLink } from "../lib/links.js";
import { chart } from "../parts/chart.js";
import { sql } from "../parts/code.js";
import * as column from "../parts/columns.js";
import { comparer, sideAddress } from "../parts/comparison.js";
import { badge, card, facts, muted, named, nodeAnchor, page, prose, subject } from "../parts/elements.js";
import { list } from "../parts/list.js";
import { runsList } from "../parts/runs.js";
import { empty, nothingYet } from "../parts/states.js";

const PLACES = { production: "production", preview: "only in CI", development: "only in development" };
const CHARTED_RUNS = 200;
const MOST_IN_SUMMARY = 6;

const placeBadge = (environment) => environment !== "production" && badge(PLACES[environment], "accent");

export async function jobsPage(_, estate) {
  const jobs = await view("jobs");
  if (!jobs.length) return page("Jobs", null, h("div.card", nothingYet("No jobs yet", estate, "job")));
  const released = jobs.filter(({ environment }) => environment === "production").length;
  const elsewhere = jobs.length > released ? `, and ${count(jobs.length - released)} only in CI or development` : "";
  const row = (job) => h("a.row", { href: jobLink(job) },
    named("job", splitName(job.name)[1], placeOf(job)), placeBadge(job.environment), job.stale && badge("stale", "risk"));
  return page("Jobs", `${plural(released, "job")} in production${elsewhere}. Those whose last run failed come first.`,
    h("div.card", list("jobs", jobs, [
      column.text("Name", (job) => job.name, { cell: row, long: true }),
      column.hidden("Namespace", (job) => job.namespace),
      column.hidden("Runs in", (job) => PLACES[job.environment]),
      column.text("Tool", (job) => job.integration),
      column.owners(),
      column.time("Last run", (job) => job.last_seen),
      column.state("State", (job) => job.last_state),
      column.number("Runs", (job) => job.runs),
      column.number("Versions", (job) => job.versions),
    ])));
}

/** A view, a consumer or a definition in code has no runs, and so no history. */
function historyOf(job) {
  return api("history", { job: fullName(job) }).then(
    (history) => (fullName(history.job) === fullName(job) ? history : null),
    (error) => (error.status === 400 ? null : Promise.reject(error)));
}

export async function jobPage({ name, query }, estate) {
  const { job: shown } = await api("show", { name, job: true });
  const { facts: job } = shown;
  const history = await historyOf(job);
  const { runs, is_cut } = history ? await view("runs", { job: fullName(job) }) : { runs: [] };
  const badges = [job.integration ?? job.kind, ...job.owners].map((text) => badge(text));
  const [reads, writes] = [job.inputs, job.outputs].map((datasets) => withPages(datasets, shown.datasets));
  const isLong = reads.length + writes.length > MOST_IN_SUMMARY;
  const last = runs.find(({ environment }) => environment === shown.environment);
  return [
    h("div.band", subject(job, "job", badges, placeBadge(shown.environment), job.ended_at && badge("deleted", "risk"), job.stale && badge("stale", "risk"))),
    h("div.page",
      h("div.card.summary", facts(
        ["About", job.description],
        ["Reads", isLong ? plural(reads.length, "dataset") : reads.map((dataset) => h("div", datasetName(dataset)))],
        ["Writes", isLong ? plural(writes.length, "dataset") : writes.map((dataset) => h("div", datasetName(dataset)))],
        ["Runs", job.cadence_s && `Every ${span(job.cadence_s)}`],
        ["Last run", job.last_seen && moment(job.last_seen)],
        ["Code", job.code_path],
        ["Not read in full", job.problem && prose(job.problem)])),
      ["FAIL", "ABORT"].includes(last?.state) && lastFailure(last, estate),
      history?.versions.length > 0 && [
        comparer(history, query, estate.withholds_sql),
        shown.environment === "production" && card("Successful runs in production", charts(runs)),
        card("Versions", versionsList(history)),
      ],
      !history && h("div.card", empty("No runs are reported", "Versions and charts appear once a producer reports this job's runs.", "job")),
      isLong && card("What it reads and writes", datasetsList(reads, writes)),
      shown.sql.length > 0 && card("SQL", scripts(shown.sql)),
      runs.length > 0 && card("Runs", runsList(runs), is_cut && muted(`The latest ${count(runs.length)}`))),
  ];
}

function lastFailure(run, estate) {
  const missing = estate.withholds_sql ? "This server withholds errors, since they can quote SQL." : "Its producer reported no error.";
  return h("section.card.failure", h("header", h("h2", `Its last run ${run.state === "FAIL" ? "failed" : "was aborted"}`), muted(moment(run.started_at))),
    run.error ? h("pre.code", { tabindex: 0 }, run.error) : h("p.note", missing));
}

/** What only CI has written is not in the production graph, and has no page. */
function withPages(datasets, inGraph) {
  const known = new Set(inGraph.map(fullName));
  return datasets.map((dataset) => ({ ...dataset, hasPage: known.has(fullName(dataset)) }));
}

const datasetName = (dataset) => (dataset.hasPage ? nodeAnchor(dataset) : dataset.name);

function datasetsList(reads, writes) {
  const rows = [...writes.map((dataset) => ({ ...dataset, use: "writes" })), ...reads.map((dataset) => ({ ...dataset, use: "reads" }))];
  return list("datasets", rows, [
    column.text("Name", (row) => row.name, { cell: datasetName, long: true }),
    column.text("Namespace", (row) => row.namespace),
    column.text("The job", (row) => row.use),
  ]);
}

function scripts(texts) {
  return texts.length === 1 ? sql(texts[0]) : list("scripts", texts, [column.text("SQL", (text) => text)], { card: (text) => sql(text) });
}

function charts(runs) {
  const counted = runs.filter((run) => run.environment === "production" && run.state === "COMPLETE" && !run.cached).slice(0, CHARTED_RUNS).reverse();
  const drawn = Object.keys(METRICS).map((metric) => {
    const points = counted
      .filter((run) => typeof run[metric] === "number")
      .map((run) => ({ at: run.started_at, value: run[metric], version: run.version }));
    return points.length > 0 && chart(metric, points);
  });
  return drawn.some(Boolean) ? h("div.charts", drawn) : h("p.note", "No run has reported figures.");
}

function versionsList({ job, versions, notes }) {
  const figures = (entry) => entry.figures;
  const version = (entry) => [
    h("a", { href: jobLink(job, sideAddress("after", entry.figures)) }, `v${entry.figures.version}`), " ",
    entry.current && badge("current", "good"), entry.figures.provisional && badge("not in production", "accent"),
  ];
  const commit = (entry) => entry.figures.commit && h("code", entry.figures.commit.slice(0, 7));
  return [
    list("versions", versions.toReversed(), [
      column.text("Version", (entry) => `v${entry.figures.version}`, { cell: version, long: true }),
      column.time("First run", (entry) => entry.figures.first_run_at),
      column.text("Commit", (entry) => entry.figures.commit, { cell: commit }),
      column.pullRequest(figures),
      column.number("Runs", (entry) => entry.figures.runs),
      ...["duration_ms", "rows_returned", "bytes_scanned"].map((metric) => column.metric(metric, figures)),
    ]),
    notes.map((note) => h("p.note", note)),
  ];
}
