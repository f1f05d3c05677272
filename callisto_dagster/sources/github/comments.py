"""Our one comment on a pull request."""

from callisto_dagster.model.errors import SourceError
from callisto_dagster.sources.github.api import Api, NotFound, RateLimited
from callisto_dagster.sources.github.records import Comment


class OwnComment:
    """It is known by its marker and its author together, since anyone can paste the marker."""

    def __init__(self, api: Api, number: int, marker: str) -> None:
        self._api = api
        self._path = f"issues/{number}/comments"
        self._marker = marker
        self.found = self._find()

    def write(self, body: str) -> Comment:
        """Edits the comment, or creates it if there is none."""
        if self.found:
            try:
                answer = self._api.send("PATCH", f"issues/comments/{self.found.id}", input={"body": body})
                return self._api.decode(answer, Comment)
            except NotFound:  # Deleted since we looked.
                self.found = None
        return self._create(body)

    def _create(self, body: str) -> Comment:
        try:
            return self._api.decode(self._api.send("POST", self._path, input={"body": body}), Comment)
        except RateLimited:
            raise
        except SourceError:
            # GitHub may have stored it and failed to say so, and a second POST would double it.
            if stored := self._find():
                return stored
            raise

    def _find(self) -> Comment | None:
        for answer in self._api.pages(self._path):
            for comment in self._api.decode(answer, list[Comment]):
                author = comment.user.login.lower() if comment.user else None
                if comment.body.startswith(self._marker) and author == self._api.login.lower():
                    return comment
        return None
