import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from callisto_dagster.cli.common import SET_UP, warn

PANEL = SET_UP

_NEXT = {
    "trace topics/orders --column amount": "one Avro field, down to a dashboard and an ML model",
    "impact --repo repo --base main --head rename-avro-field": "what renaming that field would break",
    "regressions": "which change made a job scan more data",
    "coverage": "where the map stops",
    "ui": "all of it in the Dagster UI",
}


def command(
    folder: Annotated[
        Path | None, typer.Option("--dir", help="Where to write the sample; else ./callisto-demo.")
    ] = None,
) -> None:
    """Build a sample estate, run the Dagster assets on it, and print a pull request's comment."""
    from callisto_dagster.sample.folder import is_sample, write_sample

    folder = (folder or Path("." if is_sample(Path()) else "callisto-demo")).expanduser()
    warn(f"Writing a sample estate to {folder}: Acme and its data are invented.")
    write_sample(folder.resolve())
    from callisto_dagster.defs.demo import materialise_sample

    print(materialise_sample(folder.resolve(), warn))
    warn(_next_steps(folder))


def _next_steps(folder: Path) -> str:
    lines = [] if folder == Path() else [f"cd {shlex.quote(str(folder))}"]
    # These would point the commands at the user's own store.
    if own := [name for name in ("CALLISTO_HOME", "CALLISTO_CONFIG") if os.environ.get(name)]:
        lines.append(f"unset {' '.join(own)}")
    if not shutil.which("callisto"):
        lines.append(f'export PATH={shlex.quote(str(Path(sys.executable).parent))}:"$PATH"')
    width = max(map(len, _NEXT))
    lines += [f"callisto {arguments:{width}}  # {purpose}" for arguments, purpose in _NEXT.items()]
    return "\nTry next:\n" + "\n".join(f"  {line}" for line in lines)
