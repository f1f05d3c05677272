"""Whether any template of a project uses a word or a macro, found without configuring a node."""

from collections.abc import Collection, Iterator

from callisto_dagster.readers.dbt.project.package import Package
from callisto_dagster.readers.dbt.project.project import DbtProject, is_template
from callisto_dagster.readers.dbt.resources.naming import NAMING_MACROS
from callisto_dagster.readers.dbt.search.outline import CALLS_ANYTHING
from callisto_dagster.readers.dbt.templates.symbols import is_builtin, words_in_jinja
from callisto_dagster.readers.part import WORD, skim


def is_reached(project: DbtProject, name: str) -> bool:
    """Whether a template may use this macro, function or variable."""
    words = project.symbols.leading_to({name, name.partition("__")[2] or name, *WORD.findall(name)[-1:]})
    if not words.isdisjoint(NAMING_MACROS):
        return True
    packages = project.packages.values()
    computed = (skim(one.tree, path) for one in packages for path in one.templates.holding(CALLS_ANYTHING))
    return _is_written(project, words) or any(project.symbols.reaches(text, words) for text in computed)


def is_used(project: DbtProject, word: str) -> bool:
    """Whether the Jinja of a template, or of any macro of the project, holds the word."""
    symbols = project.symbols
    texts = (text for name in symbols.holders(word) for text in symbols.texts[name] if not is_builtin(text))
    return any(word in words_in_jinja(text) for text in texts) or _is_written(project, {word})


def _is_written(project: DbtProject, words: Collection[str]) -> bool:
    return any(word in words for package in project.packages.values() for word in _words_near(package, words))


def _words_near(package: Package, words: Collection[str]) -> Iterator[str]:
    """What the files that may hold these words call or read."""
    yield from _called_in({key: value for key, value in package.settings.items() if key != "vars"})
    for path in package.templates.holding_any(words):
        yield from words_in_jinja(skim(package.tree, path))
    for path in package.yaml_files.holding_any([*words, *(word.removeprefix("test_") for word in words)]):
        yield from _called_in(package.content(path))


def _called_in(value: object, key: str = "") -> Iterator[str]:
    """The macros and variables that YAML names. A description names only `docs` blocks."""
    if key in ("tests", "data_tests"):
        yield from (f"test_{word}" for word in WORD.findall(repr(value)))
    if isinstance(value, dict):
        for inner, item in value.items():
            yield from () if inner == "description" else _called_in(item, inner)
    elif isinstance(value, list):
        yield from (word for item in value for word in _called_in(item))
    elif is_template(value):
        yield from words_in_jinja(str(value))
    elif key.lstrip("+") == "materialized":
        yield str(value)
