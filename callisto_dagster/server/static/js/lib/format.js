// Numbers and names in words, as model/units.py gives them. A missing number is never zero.

const NOT_REPORTED = "not reported";
const reported = (format) => (value) => (value === null || value === undefined ? NOT_REPORTED : format(value));

export const count = reported((number) => Math.round(number).toLocaleString("en-US"));
export const plural = (number, one) => `${count(number)} ${one}${number === 1 ? "" : "s"}`;
export const moment = reported((time) => `${new Date(time).toISOString().slice(0, 16).replace("T", " ")} UTC`);
export const day = (time) => new Date(time).toLocaleDateString("en-US", { month: "short", day: "numeric", timeZone: "UTC" });

const size = reported((bytes) => {
  if (bytes < 1000) return `${Math.round(bytes)} B`;
  const power = Math.min(5, Math.floor(Math.log10(bytes / 999.95) / 3) + 1);
  return `${(bytes / 1000 ** power).toFixed(1)} ${" KMGTP"[power]}B`;
});

export const duration = reported((ms) => {
  const seconds = Math.round(ms / 1000);
  const minutes = Math.round(seconds / 60);
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 9950) return `${(ms / 1000).toFixed(1)} s`;
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
});

export const span = reported((seconds) => {
  const units = [["day", 86400], ["hour", 3600], ["minute", 60]];
  const [unit, length] = units.find(([, length]) => seconds >= 2 * length) ?? ["second", 1];
  return plural(Math.floor(seconds / length), unit);
});

export function ratio(value) {
  if (value >= 1.95) return `${Number(value.toFixed(value < 10 ? 1 : 0))}x`;
  return `${value >= 1 ? "+" : "-"}${Math.round(Math.abs(value - 1) * 100)}%`;
}

export const METRICS = {
  duration_ms: { label: "Duration", format: duration },
  rows_returned: { label: "Rows returned", format: count },
  bytes_returned: { label: "Bytes returned", format: size },
  bytes_scanned: { label: "Bytes scanned", format: size },
  records_read: { label: "Records read", format: count },
  credits: { label: "Credits", format: reported((credits) => String(Number(credits.toPrecision(3)))) },
};

const DATA_KINDS = new Set(["table", "view", "stream", "files", "topic", "stage", "object", "dataset"]);
export const isConsumer = ({ kind }) => !DATA_KINDS.has(kind);

const SPELLINGS = { ml_model: "ML model", lookml_view: "LookML view" };
export const inWords = (code) => SPELLINGS[code] ?? code.replaceAll("_", " ").toLowerCase();

/** "analytics.mart.orders" gives ["analytics.mart", "orders"]. A path is cut at its last slash. */
export function splitName(name) {
  const whole = name.replace(/\/+$/, "");
  const cut = whole.lastIndexOf(/^[\w$.-]+$/.test(whole) ? "." : "/");
  return cut < 0 || /[\s<]/.test(whole) ? ["", name] : [whole.slice(0, cut), whole.slice(cut + 1)];
}

export const dottedName = ({ name, column }) => (column ? `${name}.${column}` : name);
/** What tells a dataset or a job from others whose names end alike. */
export const placeOf = ({ namespace, name }) => [namespace, splitName(name)[0]].filter(Boolean).join(" / ");
export const shortName = ({ name, column }) => splitName(name)[1] + (column ? `.${column}` : "");

const UNITS = { B: 1, KB: 1e3, MB: 1e6, GB: 1e9, TB: 1e12, PB: 1e15, ms: 1, s: 1e3, min: 6e4, h: 36e5 };
const FIGURE = /^([\d,]+(?:\.\d+)?)(?: ([KMGTP]?B|ms|s|min|h)(?: (\d+) (min|s))?)?(?: \(.*\))?$/;

/** What to sort a cell's words by: "1.2 GB" and "3 min 5 s" are numbers, and a missing figure is nothing. */
export function figureIn(text) {
  const [whole, number, unit, rest = 0, restUnit] = text.match(FIGURE) ?? [];
  if (!whole) return text === NOT_REPORTED ? null : text;
  return Number(number.replaceAll(",", "")) * (UNITS[unit] ?? 1) + rest * (UNITS[restUnit] ?? 0);
}
