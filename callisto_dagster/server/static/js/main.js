// Starts the explorer, and draws the page that the address names.

import { ApiError, forgetToken, token, view } from "./lib/api.js";
import { fill, focusIn, h } from "./lib/dom.js";
import { currentRoute, link } from "./lib/links.js";
import { askPage } from "./pages/ask.js";
import { coveragePage } from "./pages/coverage.js";
import { datasetPage } from "./pages/dataset.js";
import { consumersPage, datasetsPage, searchPage } from "./pages/finding.js";
import { homePage } from "./pages/home.js";
import { jobPage, jobsPage } from "./pages/job.js";
import { referencePage } from "./pages/reference.js";
import { regressionsPage } from "./pages/regressions.js";
import { reportPage, reportsPage } from "./pages/reports.js";
import { tagPage, tagsPage } from "./pages/tags.js";
import { unusedPage } from "./pages/unused.js";
import { iconButton, prose } from "./parts/elements.js";
import { searchBox } from "./parts/search-box.js";
import { failure, loading } from "./parts/states.js";
import { themeButton } from "./parts/theme.js";

// A section's own page, and the page of one thing in it. Each is given the route and the estate's overview.
const PAGES = new Map([
  ["", [homePage]],
  ["search", [searchPage]],
  ["datasets", [datasetsPage, datasetPage]],
  ["consumers", [consumersPage, datasetPage]],
  ["jobs", [jobsPage, jobPage]],
  ["reports", [reportsPage, reportPage]],
  ["regressions", [regressionsPage]],
  ["coverage", [coveragePage]],
  ["tags", [tagsPage, tagPage]],
  ["unused", [unusedPage]],
  ["ask", [askPage]],
  ["api", [referencePage]],
]);
const UNDER_DATASETS = ["consumers", "tags", "unused"];

const main = document.querySelector("main");
const signOut = iconButton("lock", "Forget the token", () => {
  forgetToken();
  location.reload();
});
let latestVisit = 0;

async function page(route) {
  const draw = PAGES.get(route.section)?.[route.name ? 1 : 0];
  if (!draw) throw new ApiError("There is no page at this address.", 404);
  // The API's reference needs no token.
  if (draw === referencePage) return draw(route);
  const estate = await view("estate");
  fill(document.querySelector(".notices"), [
    estate.events_waiting && "Events have arrived that these pages do not show yet. They wait for `callisto refresh`.",
    estate.config_problem && `The config cannot be read, so the last good one holds. ${estate.config_problem}`,
  ].map((notice) => notice && h("p", prose(notice))));
  return draw(route, estate);
}

/** Where to go from an address that names nothing. */
function onward({ section, name }) {
  const hasList = name && PAGES.get(section)?.[1];
  const isNamed = hasList && ["datasets", "jobs"].includes(section);
  return h("div.chips",
    isNamed && h("a.chip", { href: link("search", "", { q: name.split("/").at(-1) }) }, "Search for it"),
    hasList ? h("a.chip", { href: link(section) }, `All ${section}`) : h("a.chip", { href: link("") }, "Home"));
}

async function show() {
  const [visit, route, restoreFocus] = [++latestVisit, currentRoute(), focusIn(main)];
  const section = UNDER_DATASETS.includes(route.section) ? "datasets" : route.section;
  for (const tab of document.querySelectorAll(".top nav a")) {
    tab.ariaCurrent = tab.getAttribute("href") === link(section) ? "page" : null;
  }
  fill(main, h("div.page", loading()));
  const drawn = await page(route).catch((error) => h("div.page", failure(error, show, onward(route))));
  if (visit !== latestVisit) return;
  fill(main, drawn);
  signOut.hidden = !token();
  document.title = [main.querySelector("h1")?.textContent, "Callisto"].filter(Boolean).join(" · ");
  window.scrollTo(0, 0);
  // Someone who has begun to type in the search box keeps it.
  if (!document.activeElement.matches("input")) {
    const first = main.querySelector("[data-focus]") ?? (visit > 1 ? main : null);
    first?.focus({ preventScroll: true });
    restoreFocus(first);
  }
}

document.querySelector(".top").append(searchBox(), themeButton(), signOut);
document.querySelector(".skip").addEventListener("click", () => main.focus());
window.addEventListener("hashchange", show);
show();
