"""Places boxes in layers from left to right, with few crossings and no line through a box."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

NARROWEST_GAP, WIDEST_GAP = 64.0, 240.0
BOX_GAP = 18
LANE_GAP = 8
_SWEEPS = 4

Point = tuple[float, float]


@dataclass(eq=False)
class Box:
    """A box with no height is a lane: the room kept for a line that passes through a layer."""

    width: float = 0
    height: float = 0
    x: float = 0
    y: float = 0
    layer: int = 0


@dataclass(frozen=True)
class Port:
    box: Box
    # From the top of the box.
    offset: float = 0

    @property
    def y(self) -> float:
        return self.box.y + self.offset


@dataclass
class Line:
    """Lines that leave one port with the same `style` run together until they must part."""

    source: Port
    target: Port
    style: Hashable = None
    # Filled in by `arrange`: from the source to the target, level between each odd point and the next.
    points: list[Point] = field(default_factory=list)


def arrange(boxes: Sequence[Box], lines: Sequence[Line]) -> Point:
    """Sets the place of each box and the points of each line, and returns the size of the whole.

    A line that closes a cycle runs from right to left.
    """
    _assign_layers(boxes, lines)
    lanes: dict[Hashable, Box] = {}
    routes = [_route(line, lanes) for line in lines]
    layers: list[list[Box]] = [[] for _ in range(max(box.layer for box in boxes) + 1)]
    for box in [*boxes, *lanes.values()]:
        layers[box.layer].append(box)
    _place_down(layers, routes)
    width = _place_across(layers, routes)
    for line, route in zip(lines, routes, strict=True):
        sides = [(x, port.y) for port in route for x in (port.box.x, port.box.x + port.box.width)][1:-1]
        line.points = sides if route[0] is line.source else sides[::-1]
    return width, max(layer[-1].y + layer[-1].height for layer in layers)


def _assign_layers(boxes: Sequence[Box], lines: Sequence[Line]) -> None:
    order = _flow_order(boxes, lines)
    before: dict[Box, set[Box]] = defaultdict(set)
    after: dict[Box, set[Box]] = defaultdict(set)
    for line in lines:
        left, right = sorted((line.source.box, line.target.box), key=order.index)
        before[right].add(left)
        after[left].add(right)
    for box in order:
        box.layer = max((other.layer + 1 for other in before[box]), default=0)
    # A box with more lines out than in moves up to what it feeds, which makes them shorter.
    for box in reversed(order):
        if len(after[box]) > len(before[box]):
            box.layer = min(other.layer for other in after[box]) - 1
    used = sorted({box.layer for box in boxes})
    for box in boxes:
        box.layer = used.index(box.layer)


def _flow_order(boxes: Sequence[Box], lines: Sequence[Line]) -> list[Box]:
    """Each box after those that feed it, but for the few lines that close a cycle."""
    waiting, order = list(boxes), []
    while waiting:
        ins, outs = Counter(line.target.box for line in lines), Counter(line.source.box for line in lines)
        order.append(min(waiting, key=lambda box: (ins[box] > 0, ins[box] - outs[box])))
        waiting.remove(order[-1])
        lines = [line for line in lines if order[-1] not in (line.source.box, line.target.box)]
    return order


def _route(line: Line, lanes: dict[Hashable, Box]) -> list[Port]:
    """The line's ports from left to right, one in each layer that it touches."""
    left, right = sorted((line.source, line.target), key=lambda port: port.box.layer)
    between = range(left.box.layer + 1, right.box.layer)
    passed = [lanes.setdefault((left, line.style, layer), Box(layer=layer)) for layer in between]
    return [left, *map(Port, passed), right]


def _place_down(layers: list[list[Box]], routes: list[list[Port]]) -> None:
    to_left: dict[Box, list[tuple[Port, Port]]] = defaultdict(list)
    to_right: dict[Box, list[tuple[Port, Port]]] = defaultdict(list)
    for left, right in dict.fromkeys(pair for route in routes for pair in pairwise(route)):
        to_left[right.box].append((right, left))
        to_right[left.box].append((left, right))
    for layer in layers:
        _stack(layer, dict.fromkeys(layer, 0.0))
    sweeps = [(layers, to_left), (layers[::-1], to_right)] * _SWEEPS + [(layers, to_left)]
    for in_turn, links in sweeps:
        for layer in in_turn:
            wanted = {
                box: fmean([far.y - near.offset for near, far in links[box]] or [box.y]) for box in layer
            }
            layer.sort(key=lambda box: fmean([far.y for _, far in links[box]] or [box.y + box.height / 2]))
            _stack(layer, wanted)
    top = min(layer[0].y for layer in layers)
    for layer in layers:
        for box in layer:
            box.y -= top


def _stack(layer: list[Box], wanted: dict[Box, float]) -> None:
    """Keeps the order and puts each box as near its wanted top as the others allow (isotonic regression)."""
    offsets = [0.0]
    for upper, lower in pairwise(layer):
        offsets.append(offsets[-1] + upper.height + (BOX_GAP if upper.height or lower.height else LANE_GAP))
    pools: list[list[float]] = []
    for box, offset in zip(layer, offsets, strict=True):
        pools.append([wanted[box] - offset])
        while len(pools) > 1 and fmean(pools[-2]) > fmean(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    shifts = [shift for pool in pools for shift in [fmean(pool)] * len(pool)]
    for box, offset, shift in zip(layer, offsets, shifts, strict=True):
        box.y = offset + shift


def _place_across(layers: list[list[Box]], routes: list[list[Port]]) -> float:
    """Sets each x. A gap is wider where lines are steep, since they would otherwise overlap."""
    gaps = [NARROWEST_GAP] * (len(layers) - 1) + [0.0]
    for left, right in (pair for route in routes for pair in pairwise(route)):
        gaps[left.box.layer] = max(gaps[left.box.layer], min(WIDEST_GAP, abs(left.y - right.y) / 3))
    x = 0.0
    for layer, gap in zip(layers, gaps, strict=True):
        width = max(box.width for box in layer)
        for box in layer:
            box.x, box.width = x, width
        x += width + round(gap)
    return x
