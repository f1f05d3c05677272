// Line icons on a 16 by 16 grid.

import { svg } from "./dom.js";

const circle = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const PATHS = {
  table: "M2.5 3h11v10h-11zM2.5 6.5h11M6.5 6.5V13",
  view: `M1.5 8Q8 -0.5 14.5 8Q8 16.5 1.5 8z${circle(8, 8, 1.6)}`,
  files: "M2 3.5h4L7.5 5H14v7.5H2z",
  topic: "M2 4.5h8M5 8h9M2 11.5h8M12 6l2 2-2 2",
  dashboard: "M2.5 13.5h11M4.5 11V8M8 11V3M11.5 11V6",
  sync: "M3 5.5h10l-2.5-2.5M13 10.5H3L5.5 13",
  ml_model: "M8 2l5.5 3v6L8 14l-5.5-3V5zM2.5 5L8 8l5.5-3M8 8v6",
  application: "M2 3h12v8H2zM5.5 13.5h5",
  column: "M5 2.5h6v11H5zM5 6h6",
  job: `${circle(8, 8, 6)}M6.8 5.7v4.6L10.4 8z`,
  search: `${circle(7, 7, 4.5)}M10.5 10.5L14 14`,
  theme: "M13.5 9.5A5.8 5.8 0 1 1 6.5 2.5a4.6 4.6 0 0 0 7 7z",
  plus: "M8 3.5v9M3.5 8h9",
  minus: "M3.5 8h9",
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  close: "M4 4l8 8M12 4l-8 8",
  down: "M4.5 6.5L8 10l3.5-3.5",
  up: "M4.5 9.5L8 6l3.5 3.5",
  arrow: "M3 8h10M9 4l4 4-4 4",
  back: "M13 8H3M7 4L3 8l4 4",
  save: "M8 2.5v8M4.5 7L8 10.5 11.5 7M3 13.5h10",
  alert: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1",
  check: "M3 8.5l3.2 3L13 4.5",
  lock: "M3.5 7h9v6.5h-9zM5.5 7V5a2.5 2.5 0 0 1 5 0v2",
  chat: "M2.5 3h11v8H7.5l-3 2.5V11h-2z",
};
const ALIKE = {
  stage: "files", agent: "chat", notebook: "application", reader: "application", workbook: "dashboard",
  metric: "dashboard", saved_query: "dashboard", lookml_view: "view", explore: "view", data_source: "view",
  semantic_model: "view",
};

export function icon(name) {
  const d = PATHS[ALIKE[name] ?? name] ?? PATHS.table;
  return svg("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d }));
}
