import { picture } from "../graph/picture.js";
import { view } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { moment, plural } from "../lib/format.js";
import { jobLink, reportLink } from "../lib/links.js";
import { blocks } from "../parts/blocks.js";
import { badge, card, filteredList, muted, outside, page, prose } from "../parts/elements.js";
import { recentReports } from "../parts/pull-requests.js";
import { empty } from "../parts/states.js";

export const NO_REPORTS = ["No reports yet", "One appears here for each pull request that touches pipeline code.", "check"];
const TONES = { breaks: "fails", unknown: "risk", changes: "accent", safe: "good" };

const pullName = ({ repository, number }) => `${repository}#${number}`;
const verdict = (review) => badge(review.verdict, TONES[review.verdict]);

export function reportRow(review) {
  const about = [pullName(review), review.title, moment(review.reviewed_at)].filter(Boolean).join(" · ");
  return h("a.row.wraps", { href: reportLink(review.repository, review.number) },
    h("span.names", h("strong", prose(review.headline)), muted(about)), verdict(review));
}

export async function reportsPage() {
  const { reports, total } = await recentReports();
  const text = (review) => [pullName(review), review.title, review.author, review.headline, review.verdict].join(" ");
  const about = total > reports.length ? `The newest ${plural(reports.length, "report")}` : "What each pull request does downstream, the newest first";
  return page("Reports", about, h("div.card", total ? filteredList(reports, text, reportRow) : empty(...NO_REPORTS)));
}

export async function reportPage({ name }) {
  const cut = name.lastIndexOf("/");
  const [report, setting] = await Promise.all([view("report", { repository: name.slice(0, cut), number: name.slice(cut + 1) }), view("estate")]);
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
    report.graph && card("Path of the change", picture(report.graph, report.marks, setting), notDrawn),
    report.below.length > 0 && h("div.card", blocks(report.below)),
    h("div.chips", report.jobs.map(({ job, before, after }) => h("a.chip", { href: jobLink(job, after ? { before, after } : {}) }, `Versions of ${job.name}`))),
    h("p.muted", report.footer.join(" · ")));
}
