"""The checks that a user can ask for. Bounds are always checked."""

from collections.abc import Iterable

from .settings import require_one_of

# The optional ones that are on.
Checks = frozenset[str]
NONE: Checks = frozenset()

_MEANINGS = {
    "bounds": (),
    "init": ("init",),
    "race": ("race",),
    "nan": ("nan",),
    "inf": ("nan", "inf"),
    "all": ("init", "race", "nan"),
}
NAMES = tuple(_MEANINGS)


def split(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def parse(names: str | Iterable[str] | None) -> Checks:
    if names is None:
        return NONE
    if not isinstance(names, str | list | tuple | set | frozenset):
        raise TypeError(f"checks must be a string such as 'init,race', or a list, not {names!r}")
    chosen: set[str] = set()
    for name in split(names) if isinstance(names, str) else names:
        require_one_of(name, NAMES, "check")
        chosen.update(_MEANINGS[name])
    return frozenset(chosen)
