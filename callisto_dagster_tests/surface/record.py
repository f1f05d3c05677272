"""Records what this checkout offers to users, so that later changes are held to it.

Run it on the commit that is released, and commit the new file:

    python -m callisto_dagster_tests.surface.record 0.2.0
"""

import json
import os
import sys
import tempfile
from collections import defaultdict
from contextlib import chdir
from pathlib import Path

from callisto_dagster_tests.doubles.offline import isolate_environment
from callisto_dagster_tests.surface import declared, observed

RELEASES = Path(__file__).with_name("releases")


def surface(part, *arguments):
    found = defaultdict(set)
    for subject, facts in part(*arguments):
        found[subject].update(facts)
    return {subject: sorted(found[subject]) for subject in sorted(found)}


def main(version):
    file = RELEASES / f"{version}.json"
    if file.exists():
        sys.exit(f"{file} exists. A release is recorded once.")
    isolate_environment()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["CALLISTO_HOME"], demo = str(Path("home").resolve()), Path("demo").resolve()
        observed.printed("demo", "--dir", str(demo))
        parts = {part.__name__: surface(part) for part in declared.PARTS}
        parts |= {part.__name__: surface(part, demo) for part in observed.PARTS}
    file.write_text(json.dumps(parts, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
