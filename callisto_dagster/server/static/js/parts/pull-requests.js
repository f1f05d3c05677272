// Names a pull request, as a link where its report is stored.

import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { reportLink } from "../lib/links.js";

export const recentReports = () => api("reports", { limit: 2000 });

export async function pullRequestNamer() {
  const { reports } = await recentReports();
  const stored = new Set(reports.map(({ repository, number }) => reportLink(repository, number).toLowerCase()));
  return ({ repository, pull_request: number }) => {
    const href = reportLink(repository, number);
    return number && (stored.has(href.toLowerCase()) ? h("a", { href }, `#${number}`) : `#${number}`);
  };
}
