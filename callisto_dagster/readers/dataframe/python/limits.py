"""How much the evaluator does for one job. Past a limit the job is unread, and the others go on."""

MAX_STEPS = 300_000
MAX_STEPS_IN_ALL = 5_000_000  # for all the jobs of a tree
MAX_STEPS_OF_CALLERS = 1_000_000  # for all the files that only call into those that read or write
MAX_CALL_DEPTH = 40
MAX_ITEMS = 50_000
MAX_TEXT_CHARS = 1_000_000
MAX_NUMBER_BITS = 4096
MAX_FRAMES = 3_000
MAX_RUNS = 64


class EvaluationLimitError(Exception):
    """The job is past a limit. The text completes "it ..."."""


class TooManyOutcomesError(Exception):
    """One run has met conditions with more outcomes than `JobEnvironment.most_outcomes`."""


def check_size(size: int, *, is_text: bool) -> None:
    if is_text and size > MAX_TEXT_CHARS:
        raise EvaluationLimitError(f"builds a string of more than {MAX_TEXT_CHARS:,} characters")
    if not is_text and size > MAX_ITEMS:
        raise EvaluationLimitError(f"builds a collection of more than {MAX_ITEMS:,} items")


def check_bits(bits: float) -> None:
    if bits > MAX_NUMBER_BITS:
        raise EvaluationLimitError(f"builds a number of more than {MAX_NUMBER_BITS:,} bits")
