"""Decides which checks each statement of typed IR gets, whatever code is generated for it."""

from ..analysis.accesses import Access
from ..analysis.loops import CountedLoop, find_pure_loops, is_pure
from ..analysis.problems import Problem
from ..analysis.waits import Effects, find_wait_loops
from ..nodes import Expr, Statement
from .builder import Builder
from .elements import Elements
from .emitter import Emitter, Item
from .guards import Guards
from .loops import Loops
from .marks import Marks
from .messages import Message
from .polls import Polls
from .stops import Stops


class CheckedLowering(Emitter):
    """The adapter's lowering calls these methods as it goes through the function."""

    def plan_checks(self, may_copy_loops: bool) -> None:
        """Analyses the function, before any of its code is emitted."""
        self.examine_function()
        self.stops = Stops(self)
        self._unseen = set(map(id, self.statements))
        self.unit.effects = Effects.of_all(map(self.effects, self.statements))
        self._waits, counted = [], []
        if self.program.checked:
            cfg = self.finder.cfg
            if self.unit.effects.observes or self.unit.effects.orders:
                self._waits = find_wait_loops(self.ir, self.func_ir, cfg, self.effects)
                cooperates = bool(self._waits) or self.unit.effects.orders
                self.program.table.threads_cooperate |= cooperates
            if may_copy_loops and not self.program.tags_null:
                counted = list(filter(self._has_tests, find_pure_loops(self.finder, self._is_pure)))
            self._has_loops = bool(cfg.loops())
        polled = {loop.header for loop in self._waits}
        self.copied_loops = [loop for loop in counted if loop.header not in polled]
        self.loops = Loops(self, self.stops, self.copied_loops)
        self.guards = Guards(self, self.stops, self.loops)
        visits = self.program.check_words.checks
        self.elements = Elements(self, self.stops, self.loops) if visits else None
        self._marks = Marks(self, self.stops)

    def begin_checks(self, words: Builder) -> None:
        """Emits the set-up that the checks need at the start of the function."""
        self.words = words
        self.polls = Polls(self, self.stops, self._waits)

    def finish_checks(self) -> None:
        self.unit.is_lowered = not self._unseen
        if self.program.checked:
            self.let_integers_wrap()
            # A fast copy may call a pure helper with made-up values. On those, a loop in the
            # helper might never end, and a guard in it would report a false fault.
            statements = (is_pure(self.finder, each, self._is_pure) for each in self.statements)
            self.unit.is_pure = not (self._has_loops or self.stops.can_stop) and all(statements)

    def examine(self, statement: Statement) -> None:
        """Refuses a statement that misuses an array. It runs under SAFEVIEW=off too."""
        self._unseen.discard(id(statement))
        self.finder.refuse_misuse(statement, allows_floats=self.program.is_implicit)
        if isinstance(statement, self.ir.Print):
            # The CPU would hand the array to Python, which would take its tag for a pointer.
            operands = filter(None, [*statement.args, statement.vararg])
            if any(map(self.finder.holds_memory, operands)):
                reason = "a kernel can print numbers and strings, but not an array"
                raise Problem(reason, statement.loc)

    def emit_guards(self, statement: Statement) -> tuple[Access, list[Item]] | None:
        """Returns the access that has an index, if any, with the items that passed."""
        if what := self.finder.unchecked(statement):
            self.program.table.unchecked.append(self.unchecked_at(what, statement.loc))
            return None
        indexed, items = None, []
        for access in self.finder.accesses(statement):
            if self.has_positions(access):
                items = self.guards.access(statement, access)
                indexed = None if access.index is None else (access, items)
        if (operation := self.finder.elementwise(statement)) is not None:
            self.guards.shapes(operation)
        if self.elements is not None:
            self.elements.before(statement, items)
        self._marks.open(statement)
        return indexed

    def emit_optional_checks(self, statement: Statement) -> None:
        """Emits the checks that follow a statement. `emit_guards` has come before it."""
        if self.elements is not None:
            self.elements.after(statement)
        self._marks.close()

    def raised_arguments(self, statement: Statement) -> tuple[object, ...]:
        # Without checks, values that are only known at run time cannot reach the host.
        return tuple("..." if isinstance(a, self.ir.Var) else a for a in statement.exc_args or ())

    def stop_at_raise(self, statement: Statement) -> None:
        raised = statement.exc_class or RuntimeError
        message = Message(self, raised, statement.exc_args or ())
        kind = "assertion" if raised is AssertionError else "exception"
        site = self.stops.site(kind, message=message.text, values=tuple(message.dtypes))
        # With extents of 0, all threads get one verdict, and so one entry in the log.
        self.stops.stop(site, axes=[(word, self.words.word(0)) for word in message.words])

    def _is_pure(self, call: Expr) -> bool | None:
        helper = self.unit.helper_of(call)
        return None if helper is None else helper.is_pure

    def _has_tests(self, loop: CountedLoop) -> bool:
        """Whether a guard or an optional check is left in a loop, which its copy would spare."""
        for statement in (each for label in loop.body for each in self.blocks[label].body):
            is_visited = self.program.check_words.visiting(id(statement) in self.unit.private)
            if self.unit.has_guard(statement) or (is_visited and self.finder.accesses(statement)):
                return True
        return False

    def has_positions(self, access: Access) -> bool:
        """False for the field of a record array, `a["x"]`, which needs no guard."""
        return access.index is None or not isinstance(
            self.finder.type_of(access.index), self.types.StringLiteral
        )
