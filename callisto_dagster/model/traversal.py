"""Graph walks. Both are lazy, stop at cycles and use no recursion, as a chain of models can be very long."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

Vertex = TypeVar("Vertex", bound=Hashable)


def reachable(starts: Iterable[Vertex], neighbours: Callable[[Vertex], Iterable[Vertex]]) -> Iterator[Vertex]:
    """The starts and all that can be reached from them, each once, nearest first.

    A vertex is yielded before `neighbours` is asked about it.

    >>> list(reachable("a", {"a": "bc", "b": "d", "c": "da", "d": ""}.__getitem__))
    ['a', 'b', 'c', 'd']
    """
    waiting = deque(dict.fromkeys(starts))
    seen = set(waiting)
    while waiting:
        yield (vertex := waiting.popleft())
        for other in neighbours(vertex):
            if other not in seen:
                seen.add(other)
                waiting.append(other)


def postorder(starts: Iterable[Vertex], needs: Callable[[Vertex], Iterable[Vertex]]) -> Iterator[Vertex]:
    """The starts and all that they need, each once and after its needs, depth first.

    A need that would close a cycle is ignored.

    >>> list(postorder("a", {"a": "bc", "b": "d", "c": "da", "d": ""}.__getitem__))
    ['d', 'b', 'c', 'a']
    """
    seen: set[Vertex] = set()
    path: list[Vertex] = []
    waiting = [iter(starts)]
    while waiting:
        for vertex in waiting[-1]:
            if vertex not in seen:
                seen.add(vertex)
                path.append(vertex)
                waiting.append(iter(needs(vertex)))
                break
        else:
            waiting.pop()
            if path:
                yield path.pop()
