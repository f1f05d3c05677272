"""Plants renames in a real dbt repository, and counts those that `callisto fix` mends in full.

    python benchmarks/renames.py ~/tuva --count 20 --seed 0

The renames are chosen from the text alone: every fifth moves a model that another one refs, and the rest
rename a column that a model names once and that one of its readers names too. One counts only if the review
says that something fails. The patch goes through `git apply`, and the result is reviewed afresh.
"""

import argparse
import random
import re
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from planting import NOT_PRODUCTION, PROSE, Edited

from callisto_dagster.model.report import Report
from callisto_dagster.model.tree import Tree
from callisto_dagster.services.review.impact import Proposal, review
from callisto_dagster.services.workspace import Workspace, open_workspace
from callisto_dagster.sources.hosts.git.repository import GitRepository

NAME = "local/renamed"
MODEL = re.compile(r"(?:^|/)models/(?:.*/)?(\w+)\.sql$")
REF = re.compile(r"""\bref\(\s*['"](\w+)['"]\s*\)""")
ENDS_ITEM = r"(?=\s*(?:,|from\b))"
ALIAS = re.compile(rf"(?i)\bas\s+([a-z]\w+){ENDS_ITEM}")
PLAIN_ITEM = re.compile(
    r"(?im)^[ \t,]*(?:\w+\.)?([a-z]\w+)$(?=\s*(?:,|from\b))|^[ \t]*(?:\w+\.)?([a-z]\w+)(?=,$)"
)


@dataclass(frozen=True)
class PlantedRename:
    said: str
    old: str
    # None deletes a file.
    texts: dict[str, str | None]


class Head(Edited):
    def __init__(self, tree: Tree, texts: dict[str, str | None]) -> None:
        super().__init__(tree, {path: text for path, text in texts.items() if text is not None})
        self.files = {path: id for path, id in sorted(self.files.items()) if texts.get(path, "") is not None}


def plant_renames(tree: Tree, seed: int) -> Iterator[PlantedRename]:
    """One in each model that has a reader, in a random order."""
    chance = random.Random(seed)
    paths = sorted(path for path in tree.files if MODEL.search(path) and not NOT_PRODUCTION.search(path))
    texts = {path: tree.read(path).decode(errors="replace") for path in paths}
    readers: dict[str, list[str]] = {}
    for path, text in texts.items():
        for name in set(REF.findall(text)):
            readers.setdefault(name, []).append(path)
    count = 0
    for path in chance.sample(paths, len(paths)):
        name = Path(path).stem
        used = {
            word for reader in readers.get(name, ()) for word in re.findall(r"\w+", texts[reader].lower())
        }
        if used and count % 5 == 4:
            moved = path.removesuffix(".sql") + "_renamed.sql"
            found = [PlantedRename(f"{path} moves", name, {path: None, moved: texts[path]})]
        else:
            found = list(_column_renames(path, texts[path], used))
        if found:
            count += 1
            yield chance.choice(found)


def _column_renames(path: str, text: str, used: set[str]) -> Iterator[PlantedRename]:
    code = PROSE.sub(lambda found: re.sub(r"\S", " ", found[0]), text)
    counts = Counter(re.findall(r"\w+", code.lower()))
    for pattern, added in ((ALIAS, "_renamed"), (PLAIN_ITEM, " as {}_renamed")):
        for found in pattern.finditer(code):
            word, end = found[found.lastindex or 0], found.end()
            if counts[word.lower()] == 1 and word.lower() in used:
                edited = text[:end] + added.format(word) + text[end:]
                yield PlantedRename(f"{path}: {word}", word.lower(), {path: edited})


def applied(head: Tree, files: list[str], patch: str) -> dict[str, str | None]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for path in (path for path in files if path in head.files):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(head.read(path))
        if patch:
            subprocess.run(
                ["git", "apply", "--whitespace=nowarn"], input=patch.encode(), cwd=folder, check=True
            )
        return {path: (folder / path).read_bytes().decode() for path in files}


def harms(report: Report, old: str) -> set[tuple[str, str]]:
    """Each dataset that fails, holds other values, or loses any name but the old one."""
    return {
        (impact.dataset.name, "fails" if impact.effect == "blocked" else impact.effect)
        for impact in report.impacts
        if impact.effect != "added"
        and not (impact.effect == "removed" and (impact.column or impact.dataset.name).lower().endswith(old))
    }


def judge(workspace: Workspace, base: Tree, planted: PlantedRename, show: bool) -> str | None:
    head, start = Head(base, planted.texts), time.process_time()
    before = review(workspace, Proposal(base=base, head=head, repository=NAME, whole_patch=True))
    seconds, fix = time.process_time() - start, before.fix
    if fix is None or not any(impact.effect == "fails" for impact in before.impacts):
        print(f"| {planted.said} | | {seconds:.1f} s | not counted: {before.verdict} |", flush=True)
        return None
    patched = Head(base, planted.texts | applied(head, [one.file for one in fix.fixed], fix.patch))
    after = review(workspace, Proposal(base=base, head=patched, repository=NAME))
    remaining, earlier = harms(after, planted.old), {name for name, _ in harms(before, planted.old)}
    is_worse = any(name not in earlier and "renamed" not in name for name, _ in remaining)
    # No patch spares an incremental model that renames its own column a full refresh.
    is_own = all(one.file in planted.texts and "full refresh" in one.reason for one in fix.left)
    if fix.left and is_own and all(effect == "fails" for _, effect in remaining):
        outcome, remaining = "but for a full refresh", set()
    else:
        outcome = "WORSE" if is_worse else "IN PART" if remaining else "in full"
    print(f"| {planted.said} | {len(fix.fixed)} | {seconds:.1f} s | {outcome} |", flush=True)
    if show:
        print(*(line for line in fix.patch.splitlines() if line.startswith(("+", "- "))), sep="\n")
    for line in (*(f"{one.file}: {one.reason}" for one in fix.left[:5]), *sorted(remaining)[:5]):
        print("   ", line)
    return outcome


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("repository", type=Path)
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", default="", help="leave out the files that are not under it")
    parser.add_argument("--only", default="", help="a pattern for the renames to try")
    parser.add_argument("--show", action="store_true", help="print the lines that each patch changes")
    parser.add_argument("--packages", type=Path, help="a folder of dbt packages")
    options = parser.parse_args()
    outcomes: Counter[str] = Counter()
    print("| Renamed | Files mended | Review and patch | Mended |\n|---|---|---|---|")
    with GitRepository(options.repository) as git, tempfile.TemporaryDirectory() as home:
        config = Path(home, "callisto.toml")
        packages = f"dbt_packages = '{options.packages.resolve()}'" if options.packages else ""
        config.write_text(f"[[repositories]]\nname = '{NAME}'\n{packages}")
        with mock.patch.dict("os.environ", CALLISTO_HOME=home, CALLISTO_CONFIG=str(config)):
            whole, workspace = git.tree("HEAD"), open_workspace()
        base = Head(whole, {path: None for path in whole.files if not path.startswith(options.folder)})
        for planted in (
            one for one in plant_renames(base, options.seed) if re.search(options.only, one.said)
        ):
            outcomes.update(filter(None, [judge(workspace, base, planted, options.show)]))
            if outcomes.total() == options.count:
                break
    print(f"Of {outcomes.total()}:", ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()))


if __name__ == "__main__":
    main()
