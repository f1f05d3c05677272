"""What a load did and what the store now holds, for the terminal."""

from collections.abc import Mapping

from rich.table import Table

from callisto_dagster.model.outcome import Outcome
from callisto_dagster.render.terminal import table


def facts_in_words(outcome: Outcome) -> str:
    if outcome.skipped:
        return f"Skipped: {outcome.skipped}"
    facts = ", ".join(f"{name}: {number:,}" for name, number in outcome.facts.items())
    words = (
        "; ".join(filter(None, ["failed, earlier rows kept" if outcome.problems else "", facts])) or "done"
    )
    return words[0].upper() + words[1:]


def outcomes_table(outcomes: Mapping[str, Outcome]) -> Table:
    return table(["Step", "Result"], ([name, facts_in_words(outcome)] for name, outcome in outcomes.items()))
