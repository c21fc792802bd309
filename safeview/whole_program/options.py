"""The settings of a whole-program run, from `[tool.safeview]` and from its caller."""

import os
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from ..checks import registry
from ..core.settings import require_one_of
from ..core.suppressions import Suppression, matches
from ..libraries.other_kernels import LIBRARIES

NEGATIVE = ("warn", "error", "allow")
_SUPPRESS_KEYS = {"kind": str, "kernel": str, "array": str, "file": str, "line": int, "reason": str}


@dataclass(frozen=True)
class Options:
    """Each field is a key of `[tool.safeview]`, with hyphens. See docs/whole-programs.md."""

    checks: list[str] = field(default_factory=list)
    # None leaves each kind of launch its own default.
    negative: str | None = None
    keep_going: bool = False
    require_checked: bool = False
    fail_on_unchecked: bool = False
    include_modules: list[str] = field(default_factory=lambda: ["*"])
    exclude_modules: list[str] = field(default_factory=list)
    include_kernels: list[str] = field(default_factory=lambda: ["*"])
    exclude_kernels: list[str] = field(default_factory=list)
    suppress: list[dict[str, Any]] = field(default_factory=list)

    def selects(self, module: str | None, kernel: str) -> bool:
        parts = (module or "").split(".")
        packages = [".".join(parts[: at + 1]) for at in range(len(parts))]
        included = self.include_modules
        if parts[0] in LIBRARIES:  # Their kernels are no part of the program, unless it says so.
            included = [pattern for pattern in included if pattern != "*"]
        return (
            matches(packages, included)
            and matches([kernel], self.include_kernels)
            and not matches(packages, self.exclude_modules)
            and not matches([kernel], self.exclude_kernels)
        )

    @property
    def suppressions(self) -> tuple[Suppression, ...]:
        return tuple(Suppression(**rule) for rule in self.suppress)


def load_options(folders: Iterable[Path], outer: Options | None = None, **given: object) -> Options:
    """`given` overrides `outer`, or else the settings above the first of `folders` that has any.

    A value of None is not given. Anything wrong is a ValueError.
    """
    given = {name.replace("_", "-"): value for name, value in given.items() if value is not None}
    return replace(outer or Options(**_from_file(folders)), **_validated(given))


def _from_file(folders: Iterable[Path]) -> dict[str, Any]:
    for folder in map(Path.resolve, folders):
        for file in (parent / "pyproject.toml" for parent in (folder, *folder.parents)):
            if not os.path.isfile(file):
                continue
            try:
                tools = tomllib.loads(file.read_text("utf-8-sig")).get("tool", {})
                _require(isinstance(tools, dict), "tool", "a table", tools)
                table = tools.get("safeview")
                if table is not None:
                    return _validated(table)
            except (OSError, ValueError) as error:
                raise ValueError(f"{file}: {error}") from None
    return {}


def _validated(table: Any) -> dict[str, Any]:
    _require(isinstance(table, dict), "tool.safeview", "a table", table)
    if isinstance(table.get("checks"), str):
        table = table | {"checks": [table["checks"]]}
    known = [option.name.replace("_", "-") for option in fields(Options)]
    for key, value in table.items():
        require_one_of(key, known, "key", " in [tool.safeview]")
        if key == "negative":
            require_one_of(value, NEGATIVE, "value", " for negative")
        elif key in ("keep-going", "require-checked", "fail-on-unchecked"):
            _require(isinstance(value, bool), key, "true or false", value)
        elif key == "suppress":
            _require(_is_list_of(value, dict), key, "[[tool.safeview.suppress]] tables", value)
            for rule in value:
                _validate_rule(rule)
        else:
            _require(_is_list_of(value, str), key, "a list of strings", value)
    registry.parse(table.get("checks"))
    return {key.replace("-", "_"): value for key, value in table.items()}


def _validate_rule(rule: dict[str, Any]) -> None:
    if not rule.keys() - {"reason"}:
        raise ValueError("a suppression with no keys would hide every fault")
    for key, value in rule.items():
        require_one_of(key, list(_SUPPRESS_KEYS), "key", " in a suppression")
        wanted = _SUPPRESS_KEYS[key]
        _require(type(value) is wanted, key, "a number" if wanted is int else "a string", value)
    if "kind" in rule:
        require_one_of(rule["kind"], registry.KINDS, "kind", " in a suppression")


def _is_list_of(value: object, item_type: type) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, item_type) for item in value)


def _require(is_met: bool, key: str, wanted: str, value: object) -> None:
    if not is_met:
        raise ValueError(f"{key} must be {wanted}, not {value!r}")
