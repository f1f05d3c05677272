"""Our one comment on a pull request."""

from collections.abc import Callable
from contextlib import suppress
from urllib.parse import quote

from callisto_dagster.model.errors import InputError, SourceError
from callisto_dagster.sources.hosts.github.api import Api, Forbidden, NotFound, RateLimited
from callisto_dagster.sources.hosts.github.records import Comment, Permission


class OwnComment:
    """It is known by its marker and its author together, since anyone can paste the marker.

    `is_shared` says whether a marked comment by another author is to be taken for ours.
    """

    def __init__(
        self, api: Api, number: int, marker: str, is_shared: Callable[[Comment], bool] = lambda _: False
    ) -> None:
        self._api = api
        self._path = f"issues/{number}/comments"
        self._marker = marker
        self._candidates = [found for found in self._marked() if self._is_ours(found) or is_shared(found)]
        # The oldest, so that all writers agree on it.
        self.found = next(iter(self._candidates), None)

    def write(self, body: str) -> Comment:
        """Edits the comment, or creates it if there is none that these credentials may edit."""
        for candidate in self._candidates:
            try:
                edited = self._edit(candidate, body)
            except NotFound:  # Deleted since we looked.
                continue
            except Forbidden:
                if self._is_ours(candidate):
                    raise
                continue
            self.found = candidate
            return edited
        self.found = None
        return self._create(body)

    def replace_later_ones(self, body: str) -> None:
        """Gives this body, which must lack the marker, to our own comments that repeat the one found."""
        for candidate in self._candidates:
            if self.found and candidate.id > self.found.id and self._is_ours(candidate):
                with suppress(NotFound):
                    self._edit(candidate, body)

    def _edit(self, comment: Comment, body: str) -> Comment:
        answer = self._api.send("PATCH", f"issues/comments/{comment.id}", input={"body": body})
        return self._api.decode(answer, Comment)

    def _create(self, body: str) -> Comment:
        try:
            return self._api.decode(self._api.send("POST", self._path, input={"body": body}), Comment)
        except RateLimited:
            raise
        except SourceError:
            # GitHub may have stored it and failed to say so, and a second POST would double it.
            if stored := next(filter(self._is_ours, self._marked()), None):
                return stored
            raise

    def _marked(self) -> list[Comment]:
        pages = (self._api.decode(answer, list[Comment]) for answer in self._api.pages(self._path))
        return [comment for page in pages for comment in page if comment.body.startswith(self._marker)]

    def _is_ours(self, comment: Comment) -> bool:
        return bool(comment.user and comment.user.login.lower() == self._api.login.lower())


def is_trusted(api: Api, login: str) -> bool:
    """Whether it is an App that the repository let in, or an account that could edit any comment there."""
    if login.endswith("[bot]"):
        return True
    try:
        granted = api.get(f"collaborators/{quote(login, safe='')}/permission", Permission)
    except (InputError, Forbidden):
        return False
    return granted.permission in ("write", "admin")
