"""The parts of a stored event that runs are built from. Each stays undecoded until something needs it."""

from collections.abc import Sequence

from msgspec import Raw, Struct

# In place of a part that the event lacks.
ABSENT = Raw()


class DatasetPart(Struct, rename="camel", omit_defaults=True, gc=False):
    namespace: str
    name: str
    facets: Raw = ABSENT
    input_facets: Raw = ABSENT
    output_facets: Raw = ABSENT


class EventParts(Struct, gc=False):
    producer: str | None
    run_facets: dict[str, Raw]
    job_facets: Raw
    # Inputs mostly repeat as a whole. Outputs hold the run's counts.
    inputs: Raw
    outputs: Sequence[DatasetPart]
