// SQL, and the difference between two versions of it.

import { h } from "../lib/dom.js";

const KEYWORDS = `select from where join left right inner outer full cross on and or not in is null as with
  group by order having qualify limit union all distinct case when then else end over partition between
  create replace table view insert overwrite into values merge using update set delete copy`.split(/\s+/);
const TOKENS = new RegExp(`(--.*)|('[^'\\n]*'|\\b\\d+\\b)|\\b(?:${KEYWORDS.join("|")})\\b`, "gi");
const MOST_COLOURED = 100_000;

function coloured(text) {
  if (text.length > MOST_COLOURED) return [text];
  const parts = [];
  let done = 0;
  for (const { 0: token, 1: comment, 2: literal, index } of text.matchAll(TOKENS)) {
    parts.push(text.slice(done, index), h("span", { class: comment ? "muted" : literal ? "literal" : "keyword" }, token));
    done = index + token.length;
  }
  return [...parts, text.slice(done)];
}

export const plainCode = (text) => h("pre.code", { tabindex: 0 }, text);

/** Text that is meant to be pasted somewhere. The lines of a diff are coloured. */
export function copyableCode(text, language) {
  const tone = (line) => language === "diff" && { "+": "added", "-": "removed" }[line[0]];
  const code = plainCode(text.split(/(?<=\n)/).map((line) => h("span", { class: tone(line) }, line)));
  const onclick = ({ target }) => navigator.clipboard.writeText(text).then(() => (target.textContent = "Copied"));
  // A browser offers the clipboard only over HTTPS and on loopback.
  return h("div.copyable", code, navigator.clipboard && h("button.button", { type: "button", onclick }, "Copy"));
}

/** Lines that hold one of the `columns` are marked. */
export function sql(text, columns = []) {
  const wanted = new Set(columns.filter(Boolean).map((column) => column.toLowerCase()));
  const names = (line) => line.toLowerCase().split(/[^\p{L}\p{N}_$]+/u).some((word) => wanted.has(word));
  return plainCode(text.trim().split("\n").map((line) => h("span.line", { class: names(line) && "marked" }, coloured(line))));
}

/** A unified diff, with the old lines on the left and the new ones on the right. */
export function sideBySide(diff) {
  const rows = [];
  let removed = [], added = [];
  const cell = (line, tone) => h("div", { class: line === undefined ? "blank" : tone }, coloured(line ?? ""));
  const flush = () => {
    for (let at = 0; at < Math.max(removed.length, added.length); at++) {
      rows.push(cell(removed[at], "removed"), cell(added[at], "added"));
    }
    [removed, added] = [[], []];
  };
  for (const line of diff.replace(/^--- .*\n\+\+\+ .*\n/, "").trimEnd().split("\n")) {
    if (line.startsWith("-")) removed.push(line.slice(1));
    else if (line.startsWith("+")) added.push(line.slice(1));
    else {
      flush();
      if (!line.startsWith("@@")) rows.push(cell(line.slice(1)), cell(line.slice(1), "repeated"));
      else if (rows.length) rows.push(h("div.gap", "⋯"));
    }
  }
  flush();
  return h("div.diff", rows);
}
