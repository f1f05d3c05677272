"""One side's files that no reader covers in full, and the signs that they do data work."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property

from callisto_dagster.model.cache import Cache, cache_key
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.part import Evaluated, skim
from callisto_dagster.readers.sql_text import without_comments
from callisto_dagster.readers.unread import kinds, signs
from callisto_dagster.readers.unread.python_jobs import PythonJobs
from callisto_dagster.readers.unread.signs import Sign
from callisto_dagster.readers.word_hashes import word_hashes

_JOB_SUFFIXES = (".py", ".scala", ".java", ".kt", ".r", ".sh", ".ipynb", ".tf", ".sql")
_DATA_SUFFIXES = ("csv", "tsv", "txt", "json", "jsonl", "ndjson", "parquet", "gz", "xlsx")
_MARKDOWN_CELL = re.compile(r"(?ms)^(?:#|--|//) MAGIC %md\b.*?(?=^(?:#|--|//) COMMAND -|\Z)")


class UnreadFiles:
    """`paths` excludes ignored files. `taken` are the programs whose embedded SQL a reader has read."""

    def __init__(
        self,
        tree: Tree,
        paths: Collection[str],
        taken: Collection[str],
        run_by_jobs: Collection[str],
        is_table: Callable[[str], bool],
        scripts: Collection[str],
        evaluated: Callable[[str], Evaluated | None],
        remainders: Mapping[str, str],
        cache: Cache,
    ) -> None:
        self._scripts, self._remainders, self._cache = scripts, remainders, cache
        self.tree, self.paths, self.is_table = tree, paths, is_table
        self._taken, self._run_by_jobs = taken, run_by_jobs
        self.python = PythonJobs(
            tree, (path for path in paths if path.endswith(".py")), run_by_jobs, evaluated
        )

    def text(self, path: str) -> str:
        """The part of the file that can hold logic, such as a notebook's code."""
        if path in self._remainders or path not in self.tree.files:
            return self._remainders.get(path, "")
        text = self.python.text(path) if path.endswith(".py") else ""
        text = text or skim(self.tree, path).removeprefix("\ufeff").replace("\r\n", "\n")
        if path.endswith(".ipynb"):
            with suppress(ValueError, LookupError, TypeError, RecursionError):
                cells = json.loads(text)["cells"]
                return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
        return _MARKDOWN_CELL.sub(lambda cell: "\n" * cell[0].count("\n"), text) if "MAGIC" in text else text

    def word_hashes(self, path: str) -> bytes:
        """Those of `text`."""
        if path in self._remainders:
            return word_hashes(self.text(path))
        key = cache_key("words", self.tree.files[path], path.rpartition(".")[2])
        return self._cache.remember(key, bytes, lambda: word_hashes(self.text(path)))

    def sign(self, path: str, text: str) -> Sign | None:
        """The sign, if any, that the whole file does data work."""
        if path in self._run_by_jobs:
            return Sign("is run by a job in the catalog")
        if name := kinds.data_format(path):
            return Sign(f"is {name}")
        match kinds.syntax_of(path):
            case "python":
                return signs.python_library(text)
            case "program":
                return signs.other_library(text)
            case "notebook":
                found = signs.python_library(text) or signs.other_library(text)
            case "settings":
                found = signs.data_tool(text)
            case _:
                found = None
        return found or next(signs.sql_in(text), None) or self._table_sign(path, text)

    def local_signs(self, text: str, *, sql: bool) -> Iterator[Sign]:
        """The SQL and table names in a program that mostly does other things."""
        yield from signs.sql_in(text) if sql else ()
        yield from signs.tables_in(text, self.is_table, quoted=True)

    def used_by(self, path: str) -> str | None:
        """A job that names the file, as it would to open or include it."""
        folder, _, name = path.rpartition("/")
        stem, _, suffix = name.rpartition(".")
        if suffix in ("tf", "tfvars"):
            beside = (other for other in self.paths if other.rpartition("/")[0] == folder)
            return next(
                (one for one in beside if one.endswith(".tf") and signs.data_tool(self.text(one))), None
            )
        # On the JVM a file is known by its class.
        word = stem if suffix in ("scala", "java", "kt") else name
        mention = re.compile(rf"([\w./-]*/)?(?<![\w-]){re.escape(word)}(?![\w-])")
        for job, text in self._job_texts.items() if "." in name else ():
            if job != path and word in text and (word == name or job.endswith(suffix)):
                folders = {(found[1] or "").lstrip("./") for found in mention.finditer(text)}
                is_meant = any(
                    f"/{folder}/".endswith(f"/{one}") or f"/{one}".endswith(f"/{folder}/") for one in folders
                )
                if is_meant and (job in self._taken or self.sign(job, text)):
                    return job
        return self._loaded_by(name) if suffix in _DATA_SUFFIXES else None

    def _loaded_by(self, name: str) -> str | None:
        literal = re.compile(rf"""[/'"]{re.escape(name)}(?![\w.-])""")
        naming = (script for script, text in self._script_texts.items() if name in text)
        return next(
            (one for one in naming if literal.search(without_comments(self._script_texts[one]))), None
        )

    def _table_sign(self, path: str, text: str) -> Sign | None:
        is_settings = kinds.syntax_of(path) != "other"
        return next(signs.tables_in(text, self.is_table, quoted=False), None) if is_settings else None

    @cached_property
    def _job_texts(self) -> dict[str, str]:
        return {path: self.text(path) for path in sorted(self.paths) if path.lower().endswith(_JOB_SUFFIXES)}

    @cached_property
    def _script_texts(self) -> dict[str, str]:
        return {script: skim(self.tree, script) for script in self._scripts}
