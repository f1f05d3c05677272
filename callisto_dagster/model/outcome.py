"""What a step of the refresh reports."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Outcome:
    # Counts worth showing, such as {"new events": 12}.
    facts: dict[str, int] = field(default_factory=dict)
    # Parts of a source that failed and kept their earlier rows, each with its next step.
    problems: list[str] = field(default_factory=list)
    # Configured parts that were not tried, as for want of a credential. They fail a check, and no command.
    untried: list[str] = field(default_factory=list, kw_only=True)
    # Things the user should know that are no failure, such as items set aside.
    notes: list[str] = field(default_factory=list)
    # Why nothing was done.
    skipped: str | None = None
    # Comes back as the `cursor` of the step's next run.
    cursor: str | None = None
