"""Finds where the user wrote the C++ that a library was given as a string."""

import ast
import difflib
import functools
import itertools
import linecache
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path

from ....core.faults import PACKAGE_FOLDER

# A file and a line, for each line of a text that has them. Lines count from 1.
Lines = dict[int, tuple[str, int]]
# Some text in a file: each of its lines, simplified, and that line's number.
_Passage = tuple[list[str], list[int]]

_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_CUDA_FILES = (".cu", ".cuh")
_MOST_ENTRIES, _TELLING_START = 2000, 24
# What an f-string, `format`, `Template` or `%` fills in, and how much must be left of such a line.
_BLANK, _LEAST_FIXED = re.compile(r"\0|\$?\{\w*\}|\$\w+|%(?:\(\w+\))?[dfgs]"), 6


def locate(source: str, fragments: Sequence[str]) -> Lines:
    """`fragments` are the parts of `source` that the user wrote."""
    found: Lines = {}
    python_files = list(_python_files())
    for fragment in filter(str.strip, fragments):
        if (start := source.find(fragment)) >= 0:
            lines = [_simplified(line) for line in fragment.split("\n")]
            own = _match(lines, python_files)
            if len(own) < len(lines) / 2:
                own = _match(lines, list(_cuda_files())) | own
            found = {source.count("\n", 0, start) + at: to for at, to in own.items()} | found
    return found


def quoted_start(name: str) -> str:
    """The longest start of a name that opens a string of the program's, as `f"blur_{n}"` does."""
    texts = ("".join(linecache.getlines(file)) for file in _python_files())
    words = (word for text in texts for word in re.findall(r"""["'](\w+)""", text))
    return max(filter(name.startswith, words), key=len, default="")


def _match(lines: list[str], files: list[str]) -> Lines:
    """Lets the passages that share the most with the text claim their lines first."""
    telling = {line for line in lines if len(line) > 3}
    claims = []
    for file in files:
        for text, numbers in _passages(file) if _has_any(file, telling) else ():
            # A template of one line may make many, which are better shown themselves.
            unfilled = _unfilled(lines, text) if len(text) > 1 or len(lines) == 1 else lines
            if set(text).isdisjoint(line for line in unfilled if len(line) > 3):
                continue
            pairs = list(_paired(unfilled, text))
            shared = sum(len(lines[a]) for a, b in pairs if unfilled[a] == text[b])
            # Unrelated kernels have a few lines in common too.
            if 2 * shared >= min(sum(map(len, text)), sum(map(len, lines))):
                claim = {a + 1: (file, numbers[b]) for a, b in pairs}
                claims.append((shared, -len(text), claim))
    found: Lines = {}
    for *_, claim in sorted(claims, key=lambda each: each[:2], reverse=True):
        found = claim | found
    return found


def _unfilled(lines: list[str], passage: list[str]) -> list[str]:
    """Puts each line of a template in the place of the line that was made from it."""
    templates = {}
    for line in passage:
        pieces = _BLANK.split(line)
        if len(pieces) > 1 and sum(map(len, pieces)) > _LEAST_FIXED:
            templates[line] = re.compile(".*".join(map(re.escape, pieces)))
    own = set(passage)
    return [
        next((text for text, form in templates.items() if form.fullmatch(line)), line)
        if templates and line not in own
        else line
        for line in lines
    ]


def _paired(lines: list[str], passage: list[str]) -> Iterator[tuple[int, int]]:
    """A line that a template has filled in is paired by its place between equal ones."""
    steps = difflib.SequenceMatcher(None, lines, passage, autojunk=False).get_opcodes()
    for step, start, end, other_start, other_end in steps:
        if step == "equal" or (step == "replace" and end - start == other_end - other_start):
            yield from zip(range(start, end), range(other_start, other_end), strict=True)


def _simplified(line: str) -> str:
    return line.strip().replace("{{", "{").replace("}}", "}")


def _has_any(file: str, lines: set[str]) -> bool:
    text = "".join(linecache.getlines(file))
    longest = sorted(lines, key=len)[-20:]
    # A template may have changed every line, but hardly the start of each.
    return any(line.rstrip("{} ")[:_TELLING_START] in text for line in longest)


def _passages(file: str) -> list[_Passage]:
    lines = linecache.getlines(file)
    if file.endswith(_CUDA_FILES):
        return [(list(map(_simplified, lines)), list(range(1, len(lines) + 1)))]
    return _strings_in("".join(lines))


@functools.lru_cache(64)
def _strings_in(python: str) -> list[_Passage]:
    try:
        pending: list[ast.AST] = [ast.parse(python)]
    except (SyntaxError, ValueError):
        return []
    physical, found = python.split("\n"), []
    for node in pending:
        parts = node.values if isinstance(node, ast.JoinedStr) else [node]
        values = [getattr(part, "value", None) for part in parts]
        if isinstance(node, ast.Constant | ast.JoinedStr):
            text = "".join(value if isinstance(value, str) else "\0" for value in values)
            lines = [_simplified(line) for line in text.split("\n")]
            found.append((lines, _numbers(lines, physical, node.lineno, node.end_lineno or 0)))
        else:
            pending += ast.iter_child_nodes(node)
    return found


def _numbers(lines: list[str], physical: list[str], first: int, last: int) -> list[int]:
    """Where the lines of a string stand. Escapes and joined strings can shift them."""
    if last - first + 1 == len(lines):
        return list(range(first, last + 1))
    numbers, start = [], first
    for line in lines:
        pieces = (piece for piece in line.split("\0") if piece.strip())
        head = next(pieces, "")[:30]
        at = next((n for n in range(start, last + 1) if head in physical[n - 1]), start)
        numbers.append(min(at, last))
        start = at + bool(head and head in physical[min(at, last) - 1])
    return numbers


def _stack_files() -> dict[str, str]:
    """Each with its package, innermost first."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    found = {f.f_code.co_filename: str(f.f_globals.get("__name__")) for f in frames}
    return {
        file: module.partition(".")[0]
        for file, module in found.items()
        if not file.startswith((PACKAGE_FOLDER, "<frozen"))
    }


def _python_files() -> Iterator[str]:
    """Those on the stack, the launching package, the program's own modules, and notebook cells."""
    stack = _stack_files()
    package = next(iter(stack.values()), "")
    files = list(stack)
    for name, module in list(sys.modules.items()):
        file = str(getattr(module, "__dict__", {}).get("__file__"))
        is_near = name.partition(".")[0] == package or not file.startswith(_INSTALLED)
        if is_near and file.endswith(".py"):
            files.append(file)
    files += [name for name in list(linecache.cache) if "ipykernel" in name or "<ipython" in name]
    return (file for file in dict.fromkeys(files) if not file.startswith(PACKAGE_FOLDER))


def _cuda_files() -> Iterator[str]:
    """Those that a variable on the stack names, and those near the program's modules."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        values = (*frame.f_locals.values(), *frame.f_globals.values())
        paths = (str(each) for each in values if type(each) in (str, type(Path())))
        yield from (os.path.abspath(each) for each in paths if each.endswith(_CUDA_FILES))
    files = (file for file in _python_files() if os.path.isabs(file))
    near = [os.path.dirname(file) for file in files if not file.startswith(_INSTALLED)]
    launching = os.path.dirname(next(iter(_stack_files()), ""))
    folders = [launching, *near, ".", os.path.join(launching, "..")]
    pending, room = list(dict.fromkeys(map(os.path.abspath, folders))), _MOST_ENTRIES
    for folder in pending:
        try:
            with os.scandir(folder) as entries:
                found = list(itertools.islice(entries, _MOST_ENTRIES // 4))
        except OSError:
            continue
        yield from (entry.path for entry in found if entry.name.endswith(_CUDA_FILES))
        if (room := room - len(found)) > 0:
            pending += (e.path for e in found if e.name[0] not in "._" and e.is_dir())
