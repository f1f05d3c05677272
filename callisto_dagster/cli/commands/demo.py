import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from callisto_dagster.cli.common import SET_UP, show, warn

PANEL = SET_UP

_COMMENT_FILE = "comment.md"
_NEXT = (
    "trace topics/orders --column amount",
    "impact --repo repo --base main --head rename-avro-field",
    "regressions",
    "why finance_weekly",
    "ui",
)
_IN_A_BROWSER = "To browse its lineage and reports, run `callisto serve` and open http://127.0.0.1:5000."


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
    from callisto_dagster.render.formats.report import report_text

    stored = materialise_sample(folder.resolve(), warn)
    (folder / _COMMENT_FILE).write_text(stored.comment, encoding="utf-8")
    if sys.stdout.isatty():
        show(report_text(stored.report))
        warn(f"\nThe same comment as GitHub gets it, in Markdown: {folder / _COMMENT_FILE}")
    else:
        print(stored.comment.rstrip(), flush=True)
    warn(_next_steps(folder))


def _next_steps(folder: Path) -> str:
    lines = [] if folder == Path() else [f"cd {shlex.quote(str(folder))}"]
    # These would point the commands at the user's own store.
    if own := [name for name in ("CALLISTO_HOME", "CALLISTO_CONFIG") if os.environ.get(name)]:
        lines.append(f"unset {' '.join(own)}")
    if not shutil.which("callisto"):
        lines.append(f'export PATH={shlex.quote(str(Path(sys.executable).parent))}:"$PATH"')
    lines += [f"callisto {arguments}" for arguments in _NEXT]
    return "\n".join(["\nTry next:", *(f"  {line}" for line in lines), _IN_A_BROWSER])
