// Starts the explorer, and draws the page that the address names.

import { ApiError, forgetToken, token } from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import { currentRoute } from "./lib/links.js";
import { askPage } from "./pages/ask.js";
import { coveragePage } from "./pages/coverage.js";
import { datasetPage } from "./pages/dataset.js";
import { datasetsPage, searchPage } from "./pages/finding.js";
import { homePage } from "./pages/home.js";
import { jobPage } from "./pages/job.js";
import { referencePage } from "./pages/reference.js";
import { regressionsPage } from "./pages/regressions.js";
import { reportPage, reportsPage } from "./pages/reports.js";
import { signInPage } from "./pages/sign-in.js";
import { tagPage, unusedPage } from "./pages/usage.js";
import { iconButton } from "./parts/elements.js";
import { searchBox } from "./parts/search-box.js";
import { failure, loading } from "./parts/states.js";
import { themeButton } from "./parts/theme.js";

// A section's own page, and the page of one thing in it.
const PAGES = new Map([
  ["", [homePage]],
  ["search", [searchPage]],
  ["datasets", [datasetsPage, datasetPage]],
  ["jobs", [null, jobPage]],
  ["reports", [reportsPage, reportPage]],
  ["regressions", [regressionsPage]],
  ["coverage", [coveragePage]],
  ["tags", [null, tagPage]],
  ["unused", [unusedPage]],
  ["ask", [askPage]],
  ["api", [referencePage]],
]);

const main = document.querySelector("main");
const signOut = iconButton("lock", "Forget the token", () => {
  forgetToken();
  location.reload();
});
let latestVisit = 0;

async function page() {
  try {
    const route = currentRoute();
    const draw = PAGES.get(route.section)?.[route.name ? 1 : 0];
    if (!draw) throw new ApiError("There is no page at this address.", 404);
    return await draw(route);
  } catch (error) {
    return error.status === 401 ? signInPage(show) : h("div.page", failure(error, show));
  }
}

async function show() {
  const visit = ++latestVisit;
  for (const tab of document.querySelectorAll(".top nav a")) {
    tab.ariaCurrent = location.hash.startsWith(tab.getAttribute("href")) ? "page" : null;
  }
  fill(main, h("div.page", loading()));
  const drawn = await page();
  if (visit !== latestVisit) return;
  fill(main, drawn);
  signOut.hidden = !token();
  document.title = [main.querySelector("h1")?.textContent, "Callisto"].filter(Boolean).join(" · ");
  window.scrollTo(0, 0);
  // Someone who has begun to type in the search box keeps it.
  if (!document.activeElement.matches("input")) {
    (main.querySelector("[data-focus]") ?? (visit > 1 ? main : null))?.focus({ preventScroll: true });
  }
}

document.querySelector(".top").append(searchBox(), themeButton(), signOut);
document.querySelector(".skip").addEventListener("click", () => main.focus());
window.addEventListener("hashchange", show);
show();
