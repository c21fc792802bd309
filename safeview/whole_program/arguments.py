"""The command-line options that safeview's commands and pytest share."""

from collections.abc import Callable
from typing import Any

from ..checks import registry
from .options import NEGATIVE


def add_options(add: Callable[..., Any], prefix: str) -> None:
    names = ", ".join(registry.meanings())
    add(
        f"{prefix}checks",
        metavar="LIST",
        action="append",
        help=f"a comma list of {names}; bounds is always on, and all omits inf",
    )
    add(
        f"{prefix}negative",
        choices=NEGATIVE,
        help="what an index from -n to -1 does (default: warn, but error for viewers)",
    )
    text = "collect all faults, and raise none at the program's waits"
    add(f"{prefix}keep-going", action="store_true", default=None, help=text)
    add_report_options(add, prefix)


def add_report_options(add: Callable[..., Any], prefix: str) -> None:
    for name, form in (("json", "JSON"), ("sarif", "SARIF")):
        text = f"write the report as {form}; {{rank}} and {{pid}} in the name are filled in"
        add(prefix + name, metavar="FILE", help=text)
    for name, text in (
        ("require-checked", "fail if no launch was checked"),
        ("fail-on-unchecked", "fail if anything is listed as not checked"),
    ):
        add(prefix + name, action="store_true", default=None, help=text)
