"""Links a Spark application's streaming reads to its writes, and derives its state from its actions."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec import structs

from callisto_dagster.model.tables.events import RunDataset
from callisto_dagster.runtime.executions.execution import Context, Execution

# An action's name, with the datasets that it reads or those that it writes.
Action = tuple[str, frozenset[str]]


def join_actions(family: Sequence[Execution], context: Context) -> None:
    """`family` is the executions under one run. The application's own events may not have arrived."""
    actions = sorted(
        (one for one in family if one.is_action), key=lambda one: (one.started_at, bool(one.outputs))
    )
    _feed_sinks(actions, context)
    application = family[0]
    if application.members and application.state == "COMPLETE":
        # Spark ends every application with COMPLETE. An action that was tried again counts by its last try.
        last = {_action(action, action.outputs, context): action for action in actions}
        if any(action.state == "FAIL" for action in last.values()):
            application.state = "FAIL"


def _action(execution: Execution, datasets: Sequence[RunDataset], context: Context) -> Action:
    return execution.name, frozenset(context.spelling(one.namespace, one.name) for one in datasets)


def _feed_sinks(actions: Sequence[Execution], context: Context) -> None:
    """Gives each `foreachBatch` write the inputs of the action that read its batch.

    Two streams may overlap by chance, so a write takes the readers that it overlaps most often.
    """
    during = list(_readers_under_way(actions, context))
    counts: dict[Action, Counter[Action]] = defaultdict(Counter)
    for writer, readers in during:
        counts[_action(writer, writer.outputs, context)].update(readers.keys())
    measured: set[int] = set()
    streams: set[Action] = set()
    for writer, readers in during:
        seen = counts[_action(writer, writer.outputs, context)]
        most = max(seen[key] for key in readers)
        for key, reader in readers.items():
            if seen[key] < most:
                continue
            if _is_stream(reader):
                streams.add(key)
            # The batch is read once, however many sinks it goes to.
            counted = key in streams and id(reader) not in measured
            measured.add(id(reader))
            own = {(one.namespace, one.name) for one in writer.inputs}
            writer.inputs = writer.inputs + [
                one if counted else structs.replace(one, io_facets_id=None, row_count=None, size_bytes=None)
                for one in reader.inputs
                if (one.namespace, one.name) not in own
            ]
    for action in actions if streams else ():
        if not action.outputs and _action(action, action.inputs, context) in streams:
            action.inputs = []


def _readers_under_way(
    actions: Sequence[Execution], context: Context
) -> Iterator[tuple[Execution, dict[Action, Execution]]]:
    """Each action that writes, with those that only read, were under way when it began, and may feed it."""
    readers: dict[Action, Execution] = {}
    for action in actions:
        if action.outputs:
            readers = {key: one for key, one in readers.items() if _lasts(one, action)}
            if feeding := {key: one for key, one in readers.items() if _may_feed(one, action)}:
                yield action, feeding
        elif action.inputs:
            readers[_action(action, action.inputs, context)] = action


def _lasts(reader: Execution, writer: Execution) -> bool:
    return reader.last_event_at > writer.started_at or (reader.state == "RUNNING" and _is_stream(reader))


def _may_feed(reader: Execution, writer: Execution) -> bool:
    """A writer with a source of its own may still join it to a batch, if it runs wholly within that batch."""
    written = {(one.namespace, one.name) for one in writer.outputs}
    if all((one.namespace, one.name) in written for one in writer.inputs):
        return True
    within = reader.state == "RUNNING" or writer.last_event_at <= reader.last_event_at
    return within and _is_stream(reader) and not _is_stream(writer)


def _is_stream(action: Execution) -> bool:
    return action.facts.is_streaming or any(one.namespace.startswith("kafka:") for one in action.inputs)
