"""A limit on the time that a series of requests may take, whatever the other end does."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

Result = TypeVar("Result")


class OutOfTime(Exception):
    """The whole series ran out of time, though no single request failed."""


class Deadline:
    def __init__(self, seconds: float, seconds_each: float) -> None:
        self._end, self._seconds_each = time.monotonic() + seconds, seconds_each

    def check(self) -> None:
        if time.monotonic() >= self._end:
            raise OutOfTime

    def run(self, request: Callable[[], Result]) -> Result:
        """Raises TimeoutError if this one request takes too long.

        A socket's timeout bounds neither a name lookup nor an answer that trickles in, so the request gets a
        thread, which is left to end by itself.
        """
        self.check()
        future: Future[Result] = Future()

        def settle() -> None:
            try:
                future.set_result(request())
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=settle, daemon=True).start()
        if not wait([future], min(self._seconds_each, self._end - time.monotonic())).done:
            self.check()
            raise TimeoutError
        return future.result()
