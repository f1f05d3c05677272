from itertools import islice

from callisto_dagster.model.traversal import postorder, reachable


def chain(length):
    return lambda at: [at + 1] if at < length else []


def test_a_chain_longer_than_the_recursion_limit_is_walked():
    assert list(reachable([0], chain(5000))) == list(range(5001))
    assert list(postorder([0], chain(5000))) == list(range(5000, -1, -1))


def test_a_walk_goes_no_further_than_it_is_asked_to():
    asked = []

    def neighbours(at):
        asked.append(at)
        return [at + 1]

    assert list(islice(reachable([0], neighbours), 3)) == [0, 1, 2]
    assert asked == [0, 1]


def test_repeated_starts_and_cycles_give_each_vertex_once():
    graph = {"a": "ab", "b": "ca", "c": "b"}
    assert list(reachable("aba", graph.get)) == ["a", "b", "c"]
    assert list(postorder("aba", graph.get)) == ["c", "b", "a"]
