"""dbt manifests that GitHub Actions uploaded for a commit. They are as untrusted as the pull request."""

import io
import zipfile
import zlib
from datetime import datetime
from itertools import islice
from pathlib import PurePosixPath

from callisto_dagster.model import units
from callisto_dagster.model.errors import InputError
from callisto_dagster.sources.hosts.github.api import Api
from callisto_dagster.sources.hosts.github.records import Artifacts

MAX_MANIFEST_BYTES = 500 * 10**6
_MAX_PAGES = 10


def newest_artifacts(api: Api, name: str, since: datetime) -> dict[str, int]:
    newest: dict[str, int] = {}
    for answer in islice(api.pages("actions/artifacts", name=name), _MAX_PAGES):
        page = api.decode(answer, Artifacts).artifacts
        for artifact in page:
            if not artifact.expired and artifact.workflow_run and (commit := artifact.workflow_run.head_sha):
                newest[commit] = max(artifact.id, newest.get(commit, 0))
        if any(artifact.created_at and artifact.created_at < since for artifact in page):
            break
    return newest


def read_manifests(api: Api, artifact: int) -> tuple[bytes, ...]:
    with api.download(f"actions/artifacts/{artifact}/zip") as stream:
        packed = stream.read(MAX_MANIFEST_BYTES + 1)
    _check_size(len(packed))
    try:
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            found = [
                file for file in archive.infolist() if PurePosixPath(file.filename).name == "manifest.json"
            ]
            _check_size(sum(file.file_size for file in found))
            if not found:
                raise InputError("it holds no manifest.json", next_step="Upload dbt's target/manifest.json.")
            # A read with a size unpacks no more than that, whatever the packed data would give.
            return tuple(archive.open(file).read(file.file_size) for file in found)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"it is not a readable zip file ({error})", next_step="Upload it again.") from error


def _check_size(size_bytes: int) -> None:
    if size_bytes > MAX_MANIFEST_BYTES:
        problem = f"it holds more than {units.size(MAX_MANIFEST_BYTES)}"
        raise InputError(problem, next_step="Upload manifest.json alone.")
