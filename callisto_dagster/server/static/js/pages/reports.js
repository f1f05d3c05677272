import { picture } from "../graph/picture.js";
import { ApiError, api, view } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dottedName, inWords, moment, plural } from "../lib/format.js";
import { fullName, jobLink, reportLink } from "../lib/links.js";
import { EFFECTS, blocks } from "../parts/blocks.js";
import * as column from "../parts/columns.js";
import { sideAddress } from "../parts/comparison.js";
import { badge, card, muted, nodeAnchor, outside, page, prose } from "../parts/elements.js";
import { list } from "../parts/list.js";
import { empty } from "../parts/states.js";

const TONES = { breaks: "fails", unknown: "risk", changes: "accent", safe: "good" };
// Such as 42, acme/pipelines/42, acme/pipelines#42 or acme/pipelines/pull/42.
const PULL_NAME = /^(?:(.+?)(?:\/pull)?[/#]|#)?(\d+)\/?$/;

const pullName = ({ repository, number }) => `${repository}#${number}`;
const verdict = (review) => badge(review.verdict, TONES[review.verdict]);

export function noReports() {
  const advice = "Add a repository under `[[repositories]]` in callisto.toml and run `callisto ui`, whose sensor reviews each pull request. `callisto impact --pr OWNER/REPO#N --post` comments on one now, and stores its report.";
  return empty("No reports yet", advice, "chat");
}

export function reportRow(review) {
  const about = [pullName(review), review.title, moment(review.reviewed_at)].filter(Boolean).join(" · ");
  return h("a.row", { href: reportLink(review.repository, review.number) },
    h("span.names", h("strong", prose(review.headline)), muted(about)), verdict(review));
}

function reportsList(reports) {
  const anchor = (review) => [h("a", { href: reportLink(review.repository, review.number) }, pullName(review)), review.title && h("div.muted", review.title)];
  const some = (field) => reports.some((review) => review[field]);
  return list("reports", reports, [
    column.text("Pull request", pullName, { cell: anchor, long: true }),
    column.hidden("Title", (review) => review.title),
    column.text("Verdict", (review) => review.verdict, { cell: verdict }),
    column.sentence("Report", (review) => review.headline),
    some("author") && column.text("Author", (review) => review.author),
    some("state") && column.text("State", (review) => review.state),
    column.time("Reviewed", (review) => review.reviewed_at),
  ]);
}

export async function reportsPage() {
  const { reports } = await api("reports", { limit: 0 });
  return page("Reports", "What each pull request does downstream, the newest first", h("div.card", reports.length ? reportsList(reports) : noReports()));
}

export async function reportPage({ name }, estate) {
  const [, repository, number] = name.match(PULL_NAME) ?? [];
  if (!(repository && number)) {
    const isMeant = (review) => (number ? review.number === Number(number) : `/${review.repository}`.toLowerCase().endsWith(`/${name}`.toLowerCase()));
    const meant = (await api("reports", { limit: 0 })).reports.filter(isMeant);
    if (meant.length > (number ? 1 : 0)) return page(number ? `Reports numbered ${number}` : `Reports of ${name}`, null, h("div.card", reportsList(meant)));
    if (!number) throw new ApiError(`There is no report on \`${name}\`. A report's address is like \`#/reports/OWNER/REPO/42\`.`, 404);
  }
  const pull = await view("pull_request", { repository, number });
  return pull.review ? storedReport(pull, estate) : withoutReport(pull, number);
}

function withoutReport(pull, number) {
  const name = `${pull.repository ?? ""}#${number}`;
  return page(`Pull request ${number}`, outside(pull.url, name), h("div.card", blocks(pull.blocks)), versionLinks(pull.runtime));
}

function storedReport(report, estate) {
  const { review } = report;
  const about = [
    outside(review.url, pullName(review)), review.title, review.author, review.state,
    `reviewed ${moment(review.reviewed_at)}`, review.comment_url && outside(review.comment_url, "comment"),
  ];
  const notDrawn = report.not_drawn > 0 && muted(`Not drawn: ${plural(report.not_drawn, "more dataset")}`);
  return h("div.page",
    h("header.page-head.verdict", { class: TONES[review.verdict] },
      h("p.muted", verdict(review), about.filter(Boolean).map((part) => [" · ", part])),
      h("h1", prose(review.headline))),
    report.above.length > 0 && h("div.card", blocks(report.above)),
    versionLinks(report.runtime),
    report.graph && card("Path of the change", picture(report.graph, report.marks, estate), notDrawn),
    report.below.length > 0 && h("div.card", blocks(report.below)),
    report.impacts.length > 0 && card("Every impact", impactsList(report)),
    h("p.muted", report.footer.join(" · ")));
}

function versionLinks(comparisons) {
  return h("div.chips", comparisons.map(({ job, before, after }) => {
    const sides = after ? { ...(before && sideAddress("before", before)), ...sideAddress("after", after) } : {};
    return h("a.chip", { href: jobLink(job, sides) }, `Versions of ${job.name}`);
  }));
}

function impactsList({ impacts, known }) {
  const hasPage = new Set(known.map(fullName));
  const nodeOf = (impact) => ({ ...impact.dataset, column: impact.column });
  const name = (impact) => (hasPage.has(fullName(impact.dataset)) ? nodeAnchor(nodeOf(impact)) : dottedName(nodeOf(impact)));
  return list("impacts", impacts, [
    column.text("Name", (impact) => dottedName(nodeOf(impact)), { cell: name, long: true }),
    column.hidden("Namespace", (impact) => impact.dataset.namespace),
    column.text("Effect", ({ label }) => label, { cell: ({ label }) => badge(label, EFFECTS[label]) }),
    column.text("Kind", (impact) => inWords(impact.kind)),
    column.sentence("Why", (impact) => impact.reason),
    column.evidence(),
    column.owners(),
    column.hidden("File", (impact) => impact.file),
  ]);
}
