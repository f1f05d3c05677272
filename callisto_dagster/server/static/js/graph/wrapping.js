// Breaks a name into the lines of a card. Names are never cut short, since they often differ only at the end.

const MOST_LINES = 12;
const ruler = new OffscreenCanvas(1, 1).getContext("2d");

/** `font` is a weight and a size, such as "600 13px". A line ends after a separator where it can. */
export function wrapped(name, width, font) {
  ruler.font = `${font} ${getComputedStyle(document.body).fontFamily}`;
  const fits = (text) => ruler.measureText(text).width <= width;
  const parts = name.split(/(?<=[_./\s-])/).flatMap((part) => (fits(part) ? [part] : [...part]));
  const lines = [""];
  for (const part of parts) {
    if (fits(lines.at(-1) + part)) lines[lines.length - 1] += part;
    else lines.push(part);
  }
  // Only a name as long as a query loses its middle.
  return lines.length > MOST_LINES ? [...lines.slice(0, 2), "…", ...lines.slice(-2)] : lines;
}
