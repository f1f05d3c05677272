// One metric over a job's runs, with a band for each version.

import { h, svg } from "../lib/dom.js";
import { METRICS, day, moment } from "../lib/format.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [420, 180, 66, 410, 22, 158];
const ROOM_FOR_A_LABEL = 22;

/** `points` are {at, value, version}, oldest first. */
export function chart(metric, points) {
  const { label, format } = METRICS[metric];
  const most = ceiling(Math.max(...points.map((point) => point.value)));
  const step = (RIGHT - LEFT) / points.length;
  const x = (index) => LEFT + step * (index + 0.5);
  const y = (value) => BOTTOM - ((BOTTOM - TOP) * value) / most;
  const line = points.map((point, index) => `${x(index)},${y(point.value)}`).join(" ");
  const summary = `${label} over ${points.length} runs, from ${format(points[0].value)} to ${format(points.at(-1).value)}`;
  return h("figure.chart", h("figcaption", label),
    svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": summary },
      bands(points, step),
      [0, most / 2, most].map((value) => [
        svg("line", { x1: LEFT, x2: RIGHT, y1: y(value), y2: y(value) }),
        svg("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, value ? format(value) : "0"),
      ]),
      svg("text", { x: LEFT, y: HEIGHT - 5 }, day(points[0].at)),
      svg("text", { x: RIGHT, y: HEIGHT - 5, "text-anchor": "end" }, day(points.at(-1).at)),
      svg("polyline", { points: line }),
      points.map((point, index) => svg("circle", { cx: x(index), cy: y(point.value), r: points.length > 60 ? 1.5 : 2.5 },
        svg("title", `${format(point.value)}, ${moment(point.at)}`)))));
}

function bands(points, step) {
  const starts = [...points.keys()].filter((index) => points[index].version !== points[index - 1]?.version);
  return starts.map((start, band) => {
    const [x, width] = [LEFT + step * start, step * ((starts[band + 1] ?? points.length) - start)];
    const { version } = points[start];
    return [
      (starts.length - band) % 2 === 1 && svg("rect", { x, width, y: 2, height: BOTTOM - 2 }),
      version && width >= ROOM_FOR_A_LABEL && svg("text", { x: x + 4, y: 15 }, `v${version}`),
    ];
  });
}

/** The round number that the axis ends at. */
function ceiling(value) {
  if (value <= 0) return 1;
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 3, 4, 6, 8, 10].find((round) => round * power >= value);
}
