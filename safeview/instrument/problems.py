"""Why a function cannot be compiled or launched."""

import itertools
from typing import Any

_numbers = itertools.count()


class Problem(Exception):
    """A mistake in the user's function, with the Numba location of the line that holds it."""

    def __init__(self, reason: str, loc: Any) -> None:
        super().__init__(reason)
        self.loc = loc


class Failure(Exception):
    """A problem or a compiler's error, with the user's lines. `crash` holds any other error."""

    def __init__(self, reason: str, places: list[str], crash: Exception | None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.places = places
        self.crash = crash
        # Numba quotes the text of a callee's error in its caller's.
        self.token = f"<safeview failure {next(_numbers)}>"

    def for_user(self, kernel: str) -> TypeError:
        return TypeError("\n".join([f"cannot compile {kernel!r}: {self.reason}", *self.places]))


class NotLaunched(Exception):
    """The device refused a launch, so none of it ran."""


class UnsupportedCompiler(RuntimeError):
    """A compiler lacks something that the checks rely on. Nothing may run unchecked instead."""
