"""Reads PTX. It knows the grammar but no list of instructions, so new ones parse too."""

import codecs
import os
import re

from .syntax import (
    Directive,
    Function,
    Group,
    Instruction,
    Label,
    Location,
    Module,
    Name,
    Number,
    Operand,
    PtxError,
    Scope,
    Statement,
    Variable,
)

_TOKEN = re.compile(
    r"""//[^\n]*
    | ( /\*.*?\*/
      | \.(?:version|target|address_size|file|loc)[ \t][^\n]*  # These end with their line.
      | \.section\s[^}]*\}
      | "(?:[^"\\]|\\.)*"
      | \d+\.\d*(?:[eE][-+]?\d+)?
      | [\w$%.][\w$.]*(?:::[\w.]+)*
      | [^\s\0] )""",
    re.VERBOSE | re.DOTALL,
)
_FILE = re.compile(r'^\s*\.file\s+(\d+)\s+"((?:[^"\\]|\\.)*)"', re.MULTILINE)
_LOC = re.compile(
    r"\.loc\s+(\d+)\s+(\d+)\s+(\d+)"
    r"(?:\s*,\s*function_name\s+([\w$]+)[^,]*,\s*inlined_at\s+(\d+)\s+(\d+)\s+(\d+))?"
)
# Triton gives the calls that led to a line only in a comment, and their files without folders.
_CALL_IN_COMMENT = re.compile(r"@\[ (.+?):(\d+)(?::\d+)? ")
# The name of an inlined function is a label in the section of debug strings, and then its bytes.
_DEBUG_STRING = re.compile(r"([\w$]+):((?:\s*\.b8[ \t\d,]+)+)")
_INLINE_ASSEMBLY = re.compile(r"// begin inline asm.*?// end inline asm", re.DOTALL)
_LOC_LINE = re.compile(r"^[ \t]*\.loc\s.*\n", re.MULTILINE)
_WHOLE_LINES = (".version", ".target", ".address_size", ".file", ".section", ".loc ", ".loc\t")
_UP_TO_SEMICOLON = (".pragma", ".alias", ".callprototype", ".calltargets", ".branchtargets")
_CLOSING = {"[": "]", "{": "}", "(": ")"}


def parse(text: str) -> Module:
    # Newer versions of LLVM count the lines of inline assembly as further lines of the source.
    return _Parser(_INLINE_ASSEMBLY.sub(lambda found: _LOC_LINE.sub("", found[0]), text)).module()


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens: list[str] = []
        # By the position of the token that follows.
        self._comments: dict[int, str] = {}
        for token in filter(None, _TOKEN.findall(text)):
            if token.startswith("/*"):
                self._comments[len(self._tokens)] = token[2:-2].strip()
            else:
                self._tokens.append(token)
        self._at = self._statement_start = 0
        self._files = {number: _unescape(name) for number, name in _FILE.findall(text)}
        self._strings = {
            label: bytes(map(int, re.findall(r"\b\d+", data)))
            .rstrip(b"\0")
            .decode(errors="replace")
            for section in re.findall(r"\.section\s+\.debug_str[^}]*", text)
            for label, data in _DEBUG_STRING.findall(re.sub("//.*", "", section))
        }
        self._location: Location | None = None
        # By file, line and column. An `inlined_at` refers to the latest one with its numbers.
        self._locations: dict[tuple[str, ...], Location] = {}

    def module(self) -> Module:
        module = Module([], {name: number for number, name in self._files.items()})
        try:
            while self._at < len(self._tokens):
                self._statement_start, self._location = self._at, None
                module.items += self._top_level()
        except (IndexError, ValueError):
            start = self._statement_start
            text = " ".join(self._tokens[start : min(self._at + 1, start + 20)])
            raise PtxError(f"safeview cannot parse the PTX `{text}`", self._location) from None
        return module

    def _top_level(self) -> list[Directive | Variable | Function]:
        if directive := self._directive():
            return [directive]
        words = self._words()
        if ".entry" in words or ".func" in words:
            return [self._function(words)]
        return [*self._variables(words)]

    def _directive(self) -> Directive | None:
        if self._peek().startswith(_WHOLE_LINES):
            return Directive(self._take().rstrip())
        if self._peek() in _UP_TO_SEMICOLON:
            return Directive(" ".join(self._until(";")) + self._take())
        return None

    def _function(self, words: tuple[str, ...]) -> Function:
        results = self._parameters()
        name, parameters, tuning = self._take(), self._parameters(), {}
        while self._peek().startswith("."):
            directive, numbers = self._take(), []
            while self._peek()[0].isdigit() or self._peek().startswith('"'):
                numbers.append(self._take())
                self._skip(",")
            tuning[directive] = tuple(numbers)
            if directive == ".pragma":
                self._expect(";")
        body = None if self._skip(";") else self._scope()
        return Function(words, name, results, parameters, tuning, body)

    def _parameters(self) -> list[Variable]:
        found = []
        if self._skip("("):
            while not self._skip(")"):
                found.append(self._variable(self._words()))
                self._skip(",")
        return found

    def _words(self) -> tuple[str, ...]:
        """The directives before a name. Some PTX writes them without spaces, as in `.reg.b32`."""
        words: list[str] = []
        while self._peek().startswith(".") or self._peek()[0].isdigit():
            if (token := self._take()) == ".attribute":
                words.append(token + "".join(self._until(")")) + self._take())
            else:
                words += re.findall(r"\.?[^.]+", token)
        if not words:
            raise ValueError
        return tuple(words)

    def _variables(self, words: tuple[str, ...]) -> list[Variable]:
        found = [self._variable(words)]
        while self._skip(","):
            found.append(self._variable(words))
        self._expect(";")
        return found

    def _variable(self, words: tuple[str, ...]) -> Variable:
        variable = Variable(words, self._take())
        if self._skip("<"):
            variable.count = int(self._take())
            self._expect(">")
        while self._skip("["):
            variable.dimensions += (None if self._peek() == "]" else int(self._take(), 0),)
            self._expect("]")
        if self._skip("="):
            variable.initial = tuple(self._until(";"))
        return variable

    def _scope(self) -> Scope:
        self._expect("{")
        statements: list[Statement] = []
        while not self._skip("}"):
            self._statement_start, token = self._at, self._peek()
            if token == "{":
                statements.append(self._scope())
            elif token[0] == "." and (directive := self._directive()):
                statements.append(directive)
                self._note_location(directive.text)
            elif token[0] == ".":
                statements += self._variables(self._words())
            elif self._tokens[self._at + 1] == ":":
                statements.append(Label(token))
                self._at += 2
            elif not self._skip(";"):
                statements.append(self._instruction())
        return Scope(statements)

    def _note_location(self, text: str) -> None:
        # Line 0 marks code that the compiler made up, which is best blamed on the line before.
        if (match := _LOC.match(text)) and match[1] in self._files and match[2] != "0":
            caller = self._locations.get(match.group(5, 6, 7))
            if caller is None and match[5] in self._files:
                caller = Location(self._files[match[5]], int(match[6]))
            for name, line in () if caller else reversed(_CALL_IN_COMMENT.findall(text)):
                files = (self._files[match[1]], *self._files.values())
                file = next((each for each in files if each.endswith(os.sep + name)), name)
                caller = Location(file, int(line), None, caller)
            function = self._strings.get(match[4])
            self._location = Location(self._files[match[1]], int(match[2]), function, caller)
            self._locations[match.group(1, 2, 3)] = self._location

    def _instruction(self) -> Instruction:
        comment, guard = self._comments.get(self._at, ""), None
        if self._skip("@"):
            is_negated = self._skip("!")
            guard = Name(self._take(), is_negated=is_negated)
        form = self._take()
        while self._peek().startswith("."):
            form += self._take()
        opcode, *modifiers = form.split(".")
        if not opcode.isidentifier():
            raise ValueError
        operands = self._operands(";")
        return Instruction(opcode, tuple(modifiers), operands, guard, self._location, comment)

    def _operands(self, end: str) -> tuple[Operand, ...]:
        found: list[Operand] = []
        while not self._skip(end):
            if found:
                self._expect(",")
            found.append(self._operand())
        return tuple(found)

    def _operand(self) -> Operand:
        token = self._take()
        if token in _CLOSING:
            return Group(token, self._operands(_CLOSING[token]))
        if token == "-":
            return Number(token + self._take())
        if token[0].isdigit():
            return Number(token)
        is_negated = token == "!"
        text, offset = self._take() if is_negated else token, 0
        if not (text[0].isalpha() or text[0] in "%$_"):
            raise ValueError
        if self._skip("+") or self._peek() == "-":
            offset = -int(self._take(), 0) if self._skip("-") else int(self._take(), 0)
        name = Name(text, offset, is_negated)
        return Group("|", (name, self._operand())) if self._skip("|") else name

    def _until(self, end: str) -> list[str]:
        start, self._at = self._at, self._tokens.index(end, self._at)
        return self._tokens[start : self._at]

    def _peek(self) -> str:
        return self._tokens[self._at]

    def _take(self) -> str:
        self._at += 1
        return self._tokens[self._at - 1]

    def _skip(self, token: str) -> bool:
        is_there = self._tokens[self._at] == token
        self._at += is_there
        return is_there

    def _expect(self, token: str) -> None:
        if not self._skip(token):
            raise ValueError


def _unescape(name: str) -> str:
    """The compiler writes each byte of a path that is not ASCII as an octal escape."""
    return os.fsdecode(codecs.decode(os.fsencode(name), "unicode_escape").encode("latin-1"))
