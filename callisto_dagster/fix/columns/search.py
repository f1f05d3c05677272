"""Chooses what to write at each site of one reader, by binding its SQL with the sites filled in.

The SQL is rendered once, from a copy of the files that has a marker at each site. That shows where each site
ends up, whatever template or program lies between, and any choice can be tried without rendering again.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product

from msgspec.structs import replace

from callisto_dagster.fix.columns.roles import MARKER, Role, find_roles, marker
from callisto_dagster.fix.columns.sites import ReferenceSite
from callisto_dagster.fix.readers import Goal, ReaderOutcome
from callisto_dagster.fix.text import NewName, bare
from callisto_dagster.model.code import ConsumerField, Rendering, TemplateBranch

# How many choices are tried for one rendering, and how much SQL is bound for them. Past either, the reader
# gets the old names back where it reads the table.
_MOST_TRIALS = 150
_MOST_CHARS = 500_000
_HOLE = re.compile(r'(?i)(using \(|["`\[]?)(qzx(\d+)x)(["`\])]?)')
_NAMES_DO_NOT_COUNT = re.compile(r"(?i)\b(?:insert|union|except|intersect|(?:in|exists)\s*\(\s*select)\b")

# The SQL to write at each site that changes, by the site's number.
Choice = dict[int, str]


def texts_of(rendering: Rendering) -> list[str]:
    fields = (*rendering.consumer.shared, *rendering.consumer.fields) if rendering.consumer else ()
    return [variant.sql for variant in rendering.variants] + [one.sql for one in fields]


class MarkedSql:
    """A rendering with markers in it."""

    def __init__(self, rendering: Rendering, sites: Sequence[ReferenceSite]) -> None:
        self._rendering, self._sites = rendering, sites
        texts = [text for text in texts_of(rendering) if MARKER.search(text)]
        self.numbers = {int(number) for text in texts for number in MARKER.findall(text)}
        self.numbers &= set(range(len(sites)))
        self.most_trials = min(_MOST_TRIALS, _MOST_CHARS // (1 + sum(map(len, texts_of(rendering)))))
        self.roles: dict[int, Role] = {}
        for text in reversed(texts):
            self.roles |= find_roles(text)
        # Other views may read a consumer's derived table, so its names count even if this one uses none.
        names_count = rendering.consumer or any(self.sorts_by(n, sites[n].word) for n in self.numbers)
        self.may_need_no_alias = not names_count and any(map(_NAMES_DO_NOT_COUNT.search, texts))

    def sorts_by(self, number: int, word: str) -> bool:
        """Whether the word, at this site of an ORDER BY, would mean a column of the query's own result.

        The proof does not settle that, since the order of rows is no part of a fingerprint.
        """
        for name in self.roles[number].result_names if number in self.roles else ():
            found = MARKER.fullmatch(name)
            if (self._sites[int(found[1])].word if found else name).lower() == word.lower():
                return True
        return False

    def filled(self, choice: Choice) -> Rendering:
        def at_hole(hole: re.Match[str]) -> str:
            opening, rendered, number, closing = hole[1], hole[2], int(hole[3]), hole[4]
            if number not in self.numbers:
                return hole[0]
            site = self._sites[number]
            text = choice.get(number, site.written)
            # A filter or a function may have changed its case.
            if not site.using and rendered != marker(number, site.word):
                text = text.upper() if rendered.isupper() else text.lower()
            if site.using or (site.quote and opening):
                return text
            return opening + text + closing

        def fields(found: tuple[ConsumerField, ...]) -> tuple[ConsumerField, ...]:
            return tuple(replace(one, sql=_HOLE.sub(at_hole, one.sql)) for one in found)

        variants = tuple(replace(one, sql=_HOLE.sub(at_hole, one.sql)) for one in self._rendering.variants)
        sql = self._rendering.consumer
        consumer = sql and replace(sql, fields=fields(sql.fields), shared=fields(sql.shared))
        return replace(self._rendering, variants=variants, consumer=consumer)


class EditSearch:
    def __init__(
        self,
        sql: MarkedSql,
        sites: Mapping[int, ReferenceSite],
        goal: Goal,
        dialect: str,
        bind: Callable[[Rendering], ReaderOutcome],
    ) -> None:
        """`sites` are those that may be edited."""
        self._sql, self._goal, self._dialect, self._bind = sql, goal, dialect, bind
        numbers = sorted(sql.numbers & sites.keys())
        self._sites = {n: sites[n] for n in numbers if not sql.sorts_by(n, sites[n].word)}
        self._distances: dict[frozenset[tuple[int, str]], tuple[int, int]] = {}

    def distance(self, choice: Choice) -> tuple[int, int]:
        key = frozenset(choice.items())
        if key not in self._distances:
            self._distances[key] = self._goal.distance(self._bind(self._sql.filled(choice)))
        return self._distances[key]

    def best(self, start: Choice, reached: Callable[[], Mapping[int, NewName]]) -> Choice:
        """The choice that comes nearest to the goal. `reached` gives a first guess: the sites to rename."""
        if not self._sites or not any(self.distance(start)):
            return start
        guess = {n: self._renamed(n, name)[0] for n, name in reached().items() if n in self._sites}
        choice = min(guess | start, start, key=self.distance)
        if any(self.distance(choice)):
            choice = self._improved(choice)
        if any(self.distance(choice)):
            # Two sites may help only together, as in a select list and its GROUP BY.
            every = {n: found[0] for n in self._sites if (found := self._options(n, qualified=False))}
            other = self._improved(every | start)
            choice = choice if any(self.distance(other)) else other
            if any(self.distance(choice)):
                return choice
            choice = self._without_needless_edits(choice, guess | start)
        return self._without_needless_aliases(choice) if self._sql.may_need_no_alias else choice

    def _improved(self, choice: Choice) -> Choice:
        """Changes one site at a time, for as long as that comes nearer."""
        while True:
            before = choice
            for number in self._sites:
                if not any(self.distance(choice)) or len(self._distances) > self._sql.most_trials:
                    return choice
                others = [choice | {number: text} for text in self._options(number)]
                choice = min(choice, *others, _without(choice, number), key=self.distance)
            if choice is before:
                return choice

    def _without_needless_edits(self, choice: Choice, kept: Choice) -> Choice:
        for number in [number for number in choice if number not in kept]:
            choice = min(_without(choice, number), choice, key=self.distance)
        return choice

    def _without_needless_aliases(self, choice: Choice) -> Choice:
        plain = dict(choice)
        for number in choice.keys() & self._sites.keys():
            site = self._sites[number]
            plain[number] = choice[number].removesuffix(f" {site.keyword('as')} {site.written}")
        return choice if any(self.distance(plain)) else plain

    def _options(self, number: int, qualified: bool = True) -> list[str]:
        site, role = self._sites[number], self._sql.roles.get(number)
        if site.using:
            return self._in_place_of_using(site, role) if role else []
        word = site.word.lower()
        names = (name for name in self._goal.names if bare(name.old).lower() == word)
        found = [text for name in names for text in self._renamed(number, name)]
        if not qualified or role is None or role.is_qualified or site.is_bare:
            return found
        # The new name may be one that another table of the query has too.
        is_new_name = any(bare(name.new).lower() == word for name in self._goal.names)
        unqualified = [*found[:1], *([site.written] if is_new_name else [])]
        return found + [f"{table}.{text}" for text in unqualified for table in dict.fromkeys(role.tables)]

    def _in_place_of_using(self, site: ReferenceSite, role: Role) -> list[str]:
        """USING with the new names, for when both sides have them; else ON, with them on either side."""
        olds, news = list(site.using), list(site.using)
        for (at, old), name in product(enumerate(olds), self._goal.names):
            if (word := old.strip('"`')).lower() == bare(name.old).lower():
                news[at] = name.as_sql(word, self._dialect)
        found = [f"{site.keyword('using')} ({', '.join(news)})"]
        *earlier, joined = role.tables[: role.tables_before] or [""]
        for table, (left, right) in product(earlier, [(news, olds), (olds, news)]):
            tests = (f"{table}.{one} = {joined}.{other}" for one, other in zip(left, right, strict=True))
            found.append(f"{site.keyword('on')} " + f" {site.keyword('and')} ".join(tests))
        return found

    def _renamed(self, number: int, name: NewName) -> list[str]:
        """The ways to write the new name at a site, the likeliest first."""
        site, role = self._sites[number], self._sql.roles.get(number)
        if site.is_bare:
            return [name.in_place_of(site.word)]
        text = name.as_sql(site.word, self._dialect, is_quoted=bool(site.quote))
        text = f"[{text[1:-1]}]" if site.quote == "[" else text
        if role and role.tables and self._sql.sorts_by(number, bare(name.new)):
            return [f"{table}.{text}" for table in role.tables]
        if role and role.is_item and site.takes_alias:
            return [f"{text} {site.keyword('as')} {site.written}", text]
        return [text]


def _without(choice: Choice, number: int) -> Choice:
    return {other: text for other, text in choice.items() if other != number}


def untaken_branches(rendering: Rendering, most: int = 32) -> Iterator[Rendering]:
    """The renderings that other variables or targets would give."""
    waiting: list[tuple[TemplateBranch, ...]] = [(branch,) for branch in rendering.branches]
    seen = {(branch.key, branch.value) for branch in rendering.branches}
    for count, forced in enumerate(waiting):
        if count < most and rendering.force and forced[-1].can_force:
            yield (found := rendering.force(forced))
            inner = [branch for branch in found.branches if (branch.key, branch.value) not in seen]
            seen.update((branch.key, branch.value) for branch in inner)
            waiting += [(*forced, branch) for branch in inner]
