"""Reads file contents through one long-lived git process. A process per file is 50 times slower."""

import subprocess
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from typing import IO

from callisto_dagster.model.errors import InputError, SourceError
from callisto_dagster.sources.hosts.git.files import check_size, read_unchanged

# Files to prefetch: one by one is four times slower. This many ids fit in a pipe without blocking.
_AHEAD = 50
_MAX_AHEAD_BYTES = 1_000_000
# Several readers look at each file, so the latest contents are kept.
_MAX_KEPT_BYTES = 100_000_000


class Blobs:
    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        self._command, self._environment = command, environment
        self._process: subprocess.Popen[bytes] | None = None
        self._kept: dict[str, bytes] = {}
        self._kept_bytes = 0

    def close(self) -> None:
        if self._process:
            self._process.__exit__(None, None, None)
            self._process = None

    def read(self, id: str, path: str, likely_next: Iterable[str]) -> bytes:
        if id in self._kept:
            return self._kept[id]
        if self._kept_bytes > _MAX_KEPT_BYTES:
            self._kept, self._kept_bytes = {}, 0
        ids = [other for other in islice(likely_next, _AHEAD) if other not in self._kept]
        answers = self._ask([id, *ids])
        try:
            if (size := _next_size(answers)) is None:
                problem = "its content is missing from the repository"
                raise InputError(problem, place=path, next_step="Fetch it.")
            check_size(path, size)
        except InputError:
            self.close()  # Cheaper than reading past the content.
            raise
        content = self._keep(id, answers, size)
        for other in ids:
            if (size := _next_size(answers)) is None or size > _MAX_AHEAD_BYTES:
                self.close()
                break
            self._keep(other, answers, size)
        return content

    def _keep(self, id: str, answers: IO[bytes], size: int) -> bytes:
        content = answers.read(size)
        if answers.read(1) != b"\n":
            self.close()
            raise SourceError(
                "git stopped in the middle of a file", next_step="Run `git fsck`, and try again."
            )
        self._kept[id] = content
        self._kept_bytes += size
        return content

    def _ask(self, ids: list[str]) -> IO[bytes]:
        if self._process is None:
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(self._command, stdin=pipe, stdout=pipe, env=self._environment)
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        requests.write("".join(f"{id}\n" for id in ids).encode())
        requests.flush()
        return answers


def _next_size(answers: IO[bytes]) -> int | None:
    header = answers.readline().split()
    return int(header[2]) if len(header) == 3 else None


class GitTree:
    def __init__(self, blobs: Blobs, files: Mapping[str, str], on_disk: Mapping[str, Path]) -> None:
        """`on_disk` has the files whose content git does not hold yet."""
        self.files, self._blobs, self._on_disk = files, blobs, on_disk
        self._expected: str | None = None

    def read(self, path: str) -> bytes:
        if path in self._on_disk:
            return read_unchanged(self._on_disk[path], path, self.files[path])
        # Prefetch only for a caller that is reading the files in order.
        following = self._ids_after(path) if path == self._expected else ()
        self._expected = self._next_of_its_kind.get(path)
        return self._blobs.read(self.files[path], path, following)

    def _ids_after(self, path: str) -> Iterator[str]:
        while path := self._next_of_its_kind.get(path, ""):
            yield self.files[path]

    @cached_property
    def _next_of_its_kind(self) -> dict[str, str]:
        by_suffix = defaultdict(list)
        for path in self.files:
            if path not in self._on_disk:
                by_suffix[path.rpartition(".")[2]].append(path)
        return {path: after for paths in by_suffix.values() for path, after in pairwise(paths)}
