"""What a tool call asks, in words. Every answer opens with this, so that a misreading can be seen."""

from collections.abc import Sequence

import msgspec

from callisto_dagster.chat.tools import Tool
from callisto_dagster.model.times import read_time
from callisto_dagster.model.units import moment, plural
from callisto_dagster.render.blocks.document import Paragraph, code
from callisto_dagster.services.questions.registry import changes, datasets, jobs, owners
from callisto_dagster.services.questions.registry.route import FindRoute

# Each field between braces is filled with that argument.
_QUESTIONS: dict[type[Tool], str] = {
    changes.WorkingTree: "what the uncommitted changes break or alter",
    changes.WorkingTreeFix: "the patch that mends what the uncommitted changes rename",
    changes.ListReports: "which pull requests have been reviewed",
    changes.GetReport: "the stored report on pull request {number} of {repository}",
    datasets.CheckCoverage: "which systems are mapped, and which are not",
    datasets.FollowTag: "where data tagged {tag} goes",
    datasets.HowFresh: "when {name} was last updated, and whether it is late",
    datasets.Search: "a search for {text}",
    datasets.Show: "describe {name}",
    FindRoute: "whether {source} feeds {target}, and by which way",
    jobs.ListVersions: "the versions of {job}",
    owners.FindOwner: "who owns {name}",
    owners.OwnedBy: "what {owner} owns",
}


def opening(understood: str, assumed: Sequence[str] = ()) -> Paragraph:
    return Paragraph([" ".join([f"I took that as: {understood}.", *assumed])])


def asked_by(tools: Sequence[Tool]) -> str:
    return "; and ".join(map(_asked_by, dict.fromkeys(tools)))


def _asked_by(tool: Tool) -> str:
    match tool:
        case datasets.Trace(upstream=True):
            return f"what feeds {traced(tool)}"
        case datasets.Trace():
            return f"what depends on {traced(tool)}"
        case datasets.Why():
            return f"what may have made {_node(tool.name, tool.column)} late or wrong{_as_of(tool.at)}"
        case datasets.FindUnused():
            what = f"whether {code(tool.name)}, or any of its columns," if tool.name else "what"
            return f"{what} has gone unread for {plural(tool.days, 'day')}"
        case changes.WhatIf():
            return f"what breaks or changes if {supposed(tool)}"
        case changes.DescribePull():
            return f"what {pull(tool)} does"
        case jobs.ExplainCosts() | jobs.ListRegressions():
            what = f"what, if anything, made {code(tool.job)}" if tool.job else "which jobs have become"
            return f"{what} slower or costlier"
        case jobs.Compare():
            return f"for {code(tool.job)}, compare {_sides(tool)}"
    given = msgspec.to_builtins(tool)
    values = {name: code(value) if isinstance(value, str) else value for name, value in given.items()}
    if template := _QUESTIONS.get(type(tool)):
        return template.format_map(values)
    return code(" ".join([tool.tool_name(), *(f"{name}={value}" for name, value in given.items())]))


def traced(trace: datasets.Trace) -> str:
    depth = "" if not trace.depth else " directly" if trace.depth == 1 else f" within {trace.depth} hops"
    direct = ", leaving out filters, joins and groupings" if trace.direct else ""
    return _node(trace.name, trace.column) + depth + direct + _as_of(trace.as_of)


def supposed(change: changes.WhatIf) -> str:
    to = f" to {code(change.to)}" if change.to and change.action != "drop" else ""
    return f"{_node(change.name, change.column)} is {changes.DONE[change.action]}{to}"


def pull(asked: changes.DescribePull) -> str:
    return f"pull request {asked.number}" + (f" of {asked.repository}" if asked.repository else "")


def _node(name: str, column: str | None) -> str:
    return code(f"{name}.{column}" if column else name)


def _as_of(time: object) -> str:
    return f", as of {moment(read_time(str(time), 'the time'))}" if time else ""


def _sides(compare: jobs.Compare) -> str:
    if not (compare.before or compare.after or compare.pr or compare.before_pr):
        return "the latest two production versions"
    before, after = _side(compare.before, compare.before_pr), _side(compare.after, compare.pr)
    return f"{before} with {after or 'the current version'}" if before else f"{after} with the one before it"


def _side(version: int | None, pull_request: int | None) -> str:
    return (
        f"the version from pull request {pull_request}" if pull_request else f"v{version}" if version else ""
    )
