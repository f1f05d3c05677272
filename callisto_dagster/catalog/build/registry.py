"""The YAML file in which people register what no system sees, and correct what was inferred."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from functools import lru_cache
from typing import Any

import msgspec
import yaml
from msgspec import Struct, field

from callisto_dagster.model.errors import ConfigError, did_you_mean
from callisto_dagster.model.graph import CONSUMER_KINDS, ConsumerKind, is_consumer
from callisto_dagster.model.secrets import scrub

MAX_BYTES = 5_000_000
MAX_DEPTH = 20

_FAULTS_SHOWN = 20
_URL_OR_COMMENT = re.compile(r"\b\w{1,30}://\S+|(?<!\S)#.*")
_KIND_NAMES: dict[str, ConsumerKind] = {
    "ml": "ml_model", "model": "ml_model", "analysis": "notebook", "app": "application",
    "report": "dashboard", "reverse_etl": "sync", "export": "spreadsheet", "workbook": "dashboard",
}  # fmt: skip
_EXAMPLE = "It may hold `consumers`, `confirm`, `silence` and `tags`, as in docs/catalog.md."


def consumer_kind(written: str | None) -> ConsumerKind | None:
    """
    >>> consumer_kind("ML model"), consumer_kind("Reverse-ETL"), consumer_kind("TABLE")
    ('ml_model', 'sync', None)
    """
    kind = "_".join((written or "").lower().replace("-", " ").split())
    return kind if is_consumer(kind) else _KIND_NAMES.get(kind)


class Registered(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    kind: str | None = None
    owner: str | list[str] = []
    url: str | None = None
    # Tables, or columns as table.column.
    reads: str | list[str] = []
    # How to recognise its queries in Snowflake's history.
    ids: str | list[str] = []
    users: str | list[str] = []
    roles: str | list[str] = []
    query_tags: str | list[str] = []

    def __post_init__(self) -> None:
        if not self.name.strip():
            raise ValueError("a consumer needs a name")
        if self.kind and not consumer_kind(self.kind):
            advice = (
                did_you_mean(self.kind, CONSUMER_KINDS) or f"Use one of: {', '.join(sorted(CONSUMER_KINDS))}"
            )
            raise ValueError(f"`{self.kind}` is not a kind of consumer. {advice}")


class Correction(Struct, frozen=True, forbid_unknown_fields=True):
    source: str = field(name="from")
    target: str = field(name="to")


class Registry(Struct, frozen=True, forbid_unknown_fields=True):
    consumers: list[Registered] = []
    confirm: list[Correction] = []
    silence: list[Correction] = []
    # From a tag to the tables and columns that have it.
    tags: dict[str, str | list[str]] = {}


def listed(value: str | list[str]) -> list[str]:
    return [one.strip() for one in ([value] if isinstance(value, str) else value) if one.strip()]


def registry_faults(content: bytes, place: str) -> list[ConfigError]:
    return _parse(content, place)[1][:_FAULTS_SHOWN]


def usable_entries(content: bytes) -> Registry:
    return _parse(content, "")[0]


def stored_form(content: bytes, place: str) -> bytes:
    """The file in UTF-8. Only URLs and comments are scrubbed, since a tag may well be called `secret`."""
    if len(content) > MAX_BYTES:
        raise ConfigError(f"larger than {MAX_BYTES:,} bytes", place=place, next_step=_EXAMPLE)
    try:
        text = content.decode("utf-16" if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError("its encoding is not UTF-8", place=place, next_step="Save it as UTF-8.") from None
    return _URL_OR_COMMENT.sub(lambda found: scrub(found[0]), text.replace("\r\n", "\n")).encode()


def seems_cut(content: bytes, earlier: bytes) -> bool:
    """Whether it looks like `earlier` truncated, which is often valid YAML. Deleted entries do not count."""
    lines, before = _significant(content), _significant(earlier)
    if not lines or not before or before[-1] == lines[-1]:
        return not lines and usable_entries(earlier) != Registry()
    if not content.endswith(b"\n") and lines[-1] not in before:
        is_same_file = before[0].startswith(lines[0]) and before[-1] not in lines
        return is_same_file and (earlier.endswith(b"\n") or len(lines) < len(before))
    entry_depth = min((_depth(line) for line in before if line.lstrip().startswith(b"-")), default=0)
    start = max((at for at, line in enumerate(lines) if _depth(line) <= entry_depth), default=0)
    if lines[start] not in before:
        return False
    # The last entry has lost its end, and what came after that entry is gone too.
    entry, rest = lines[start:], before[before.index(lines[start]) :]
    starts = [_depth(line) <= entry_depth for line in rest[len(entry) :]]
    same_keys = all(
        new.partition(b":")[0] == old.partition(b":")[0] for new, old in zip(entry, rest, strict=False)
    )
    is_beginning = same_keys and before[-1] not in lines
    return is_beginning and any(starts) and (entry[-1].endswith(b":") or not starts[0])


def _significant(content: bytes) -> list[bytes]:
    return [line.rstrip() for line in content.splitlines() if line.strip()[:1] not in (b"", b"#")]


def _depth(line: bytes) -> int:
    return len(line) - len(line.lstrip())


@lru_cache(maxsize=2)
def _parse(content: bytes, place: str) -> tuple[Registry, list[ConfigError]]:
    """The entries that can be used, and what is wrong with the others."""
    try:
        values = _values(stored_form(content, place), place)
    except ConfigError as error:
        return Registry(), [error]
    if not isinstance(values, dict):
        return Registry(), [ConfigError("it has no keys", place=place, next_step=_EXAMPLE)]
    usable: dict[str, Any] = {}
    faults: list[ConfigError] = []
    for key, section in values.items():
        if key in Registry.__struct_fields__ and isinstance(section, list) and key != "tags":
            found = [_fault({key: [entry]}, place, at) for at, entry in enumerate(section)]
            usable[key] = [entry for entry, fault in zip(section, found, strict=True) if not fault]
            faults += filter(None, found)
        elif fault := _fault({key: section}, place, 0):
            faults.append(fault)
        else:
            usable[key] = section
    return msgspec.convert(usable, Registry), faults


def _values(content: bytes, place: str) -> Any:
    try:
        _refuse_deep(content, place)
        # Every value stays text: an owner called `no` is not False, nor an id of 007 a 7.
        return _plain(yaml.compose(content, Loader=yaml.BaseLoader), place, [MAX_BYTES]) or {}
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or "its encoding is not UTF-8"
        where = f"{place}:{mark.line + 1}" if mark else place
        next_step = "Indent with spaces, quote a value that holds a colon, and save it as UTF-8."
        raise ConfigError(f"not valid YAML: {problem}", place=where, next_step=next_step) from None


def _fault(values: dict[str, Any], place: str, at: int) -> ConfigError | None:
    """What is wrong with a registry of one entry, which is number `at` of its list."""
    try:
        msgspec.convert(values, Registry)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$.")
        unknown = problem.removeprefix("Object contains unknown field ").strip("`")
        keys = [key for kind in (Registry, Registered, Correction) for key in kind.__struct_encode_fields__]
        next_step = (unknown != problem and did_you_mean(unknown, set(keys) - {unknown})) or _EXAMPLE
        where = where.replace("[0]", f"[{at}]", 1)
        return ConfigError(f"`{where}: {problem}" if where else problem, place=place, next_step=next_step)
    return None


def _refuse_deep(content: bytes, place: str) -> None:
    depth = 0
    for event in yaml.parse(content, Loader=yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise ConfigError(f"nested more than {MAX_DEPTH} deep", place=place, next_step=_EXAMPLE)


def _plain(node: yaml.Node | None, place: str, budget: list[int], depth: int = 0) -> Any:
    """Converts YAML to lists, dicts and text, without empty values. `budget` limits what anchors repeat."""
    budget[0] -= 10
    if budget[0] < 0 or depth > MAX_DEPTH:
        raise ConfigError("its anchors expand too far", place=place, next_step="Write the values out.")
    if isinstance(node, yaml.SequenceNode):
        return [value for item in node.value if (value := _plain(item, place, budget, depth + 1))]
    if not isinstance(node, yaml.MappingNode):
        return node and node.value
    values: dict[str, Any] = {}
    for key, item in node.value:
        name = str(key.value).strip().lower()
        if name in values:
            where = f"{place}:{key.start_mark.line + 1}"
            raise ConfigError(f"`{name}` is written twice", place=where, next_step="Join the two into one.")
        values[name] = _plain(item, place, budget, depth + 1)
    return {name: value for name, value in values.items() if value not in ("", "null", "~")}
