// A list of runs, each failed one with its error.

import { h } from "../lib/dom.js";
import * as column from "./columns.js";
import { plainCode } from "./code.js";
import { list } from "./list.js";

const PLACES = { production: "production", preview: "CI", development: "development" };
const SHORT_ERROR = 160;

function error(message) {
  if (!message) return null;
  const first = message.trim().split("\n")[0].slice(0, SHORT_ERROR);
  return first === message.trim() ? h("span.failed", first) : h("details", h("summary.failed", `${first}…`), plainCode(message));
}

export function runsList(runs, { withJobs = false } = {}) {
  const some = (test) => runs.some(test);
  return list("runs", runs, [
    column.time("Started", (run) => run.started_at),
    withJobs && column.job("Job", (run) => run.job),
    column.state("State", (run) => run.state),
    some((run) => run.error) && column.text("Error", (run) => run.error, { cell: (run) => error(run.error), long: true }),
    column.text("Version", (run) => run.version && `v${run.version}`),
    some((run) => run.environment !== "production") && column.text("Ran in", (run) => PLACES[run.environment]),
    some((run) => run.pull_request) && column.pullRequest(),
    column.metric("duration_ms"),
    column.metric("rows_returned"),
    column.hidden("Run", (run) => run.run_id),
  ]);
}
