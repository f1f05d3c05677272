// Places boxes in layers from left to right, so that data flows one way and few lines cross.

export const CARD_WIDTH = 204;
export const HEAD = 52;
const LAYER_GAP = 64;
const BOX_GAP = 22;
const LANE_GAP = 12;
const SWEEPS = 6;

/**
 * `heights` maps each key to its box's height, and `pairs` are [from, to] keys. A third item asks for room for a label between them.
 * Gives each box's {x, y, height}, and `lanes(from, to)`: where a line passes the layers between its ends.
 */
export function layout(heights, pairs) {
  const boxes = new Map([...heights].map(([key, height]) => [key, box(height)]));
  const forward = withoutCycles(boxes, pairs);
  for (const [from, to, isLabelled] of pairs) if (isLabelled) boxes.get(from).labelled.add(boxes.get(to));
  rank(forward);
  const layers = [];
  const enter = (one) => (layers[one.layer] ??= []).push(one);
  boxes.forEach(enter);
  const lanes = new Map();
  for (const [from, targets] of forward) {
    lanes.set(from, new Map([...targets].map((to) => [to, connect(from, to)])));
    for (const passed of lanes.get(from).values()) passed.forEach(enter);
  }
  arrange(layers.filter(Boolean));
  return { boxes, lanes: (from, to) => lanes.get(boxes.get(from)).get(boxes.get(to)) ?? [] };
}

const box = (height, layer = 0) => ({ height, layer, x: 0, y: 0, before: [], after: [], labelled: new Set() });
const span = (from, to) => (from.labelled.has(to) ? 2 : 1);
// Boxes line up by their headings, where the lines between whole datasets attach.
const level = (one) => one.y + Math.min(one.height, HEAD) / 2;

/** Each box's targets, less those that close a cycle. A box comes after all that it leads to. */
function withoutCycles(boxes, pairs) {
  const targets = new Map([...boxes.values()].map((one) => [one, new Set()]));
  for (const [from, to] of pairs) targets.get(boxes.get(from)).add(boxes.get(to));
  const entered = new Set();
  const finished = new Map();
  const visit = (one) => {
    if (entered.has(one)) return;
    entered.add(one);
    targets.get(one).forEach(visit);
    finished.set(one, new Set([...targets.get(one)].filter((to) => finished.has(to))));
  };
  boxes.forEach(visit);
  return finished;
}

function rank(forward) {
  for (const [from, targets] of [...forward].reverse()) {
    for (const to of targets) to.layer = Math.max(to.layer, from.layer + span(from, to));
  }
  // A source sits next to its first reader, and not at the far left.
  for (const [from, targets] of forward) {
    if (targets.size) from.layer = Math.min(...[...targets].map((to) => to.layer - span(from, to)));
  }
}

function connect(from, to) {
  const lanes = Array.from({ length: to.layer - from.layer - 1 }, (_, at) => box(0, from.layer + at + 1));
  [from, ...lanes, to].reduce((left, right) => {
    left.after.push(right);
    right.before.push(left);
    return right;
  });
  return lanes;
}

function arrange(layers) {
  layers.forEach((layer, index) => {
    for (const one of layer) one.x = index * (CARD_WIDTH + LAYER_GAP);
    settle(layer, () => []);
  });
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    for (const layer of layers) settle(layer, (one) => one.before);
    for (const layer of layers.toReversed()) settle(layer, (one) => one.after);
  }
  for (const layer of layers) settle(layer, (one) => [...one.before, ...one.after]);
}

/** Moves each box level with its neighbours. Boxes that would overlap move as one stack. */
function settle(layer, neighboursOf) {
  const mean = (boxes) => boxes.reduce((sum, one) => sum + level(one), 0) / boxes.length;
  const wanted = new Map(layer.map((one) => [one, mean(neighboursOf(one).length ? neighboursOf(one) : [one])]));
  layer.sort((one, other) => wanted.get(one) - wanted.get(other));
  const stacks = [];
  let offset = 0;
  for (const one of layer) {
    const gap = one.height ? BOX_GAP : LANE_GAP;
    one.y = offset + gap / 2;
    offset += one.height + gap;
    let stack = { members: [one], shift: wanted.get(one) - level(one) };
    while (stacks.length && stacks.at(-1).shift > stack.shift) stack = merged(stacks.pop(), stack);
    stacks.push(stack);
  }
  for (const { members, shift } of stacks) for (const one of members) one.y = Math.round(one.y + shift);
}

function merged(upper, lower) {
  const members = [...upper.members, ...lower.members];
  return { members, shift: (upper.shift * upper.members.length + lower.shift * lower.members.length) / members.length };
}
