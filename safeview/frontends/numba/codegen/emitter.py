"""What each part of the lowering needs of the current function, and of its compiler."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from ....abi import layout
from ....abi.machine import Word
from ....core.faults import Unchecked
from ....interfaces.check import Rule, Value
from ...assembly import routines, saving
from ..analysis.loops import CountedLoop
from ..analysis.waits import Effects
from ..nodes import (
    CompileResult,
    FunctionIr,
    IrBlock,
    Loc,
    NumbaType,
    Statement,
    Var,
)
from .builder import Block, Builder, Flag, Pointer
from .program import Unit, compile_rule


class Item(NamedTuple):
    """One of a subscript's items. The value of an integer is a `Word`."""

    type: NumbaType
    value: Any


class Turns(NamedTuple):
    """The indices along an axis that a statement touches."""

    first: Word
    step: Word
    number: Word


@dataclass(eq=False)
class Computed(Word):
    """A word as a check gets it. A compiler's own value would pass for true in an `if`."""

    word: Word

    def __bool__(self, *others: object) -> NoReturn:
        raise TypeError("a check can only test a thread's value with thread.run and thread.when")

    __eq__ = __ne__ = __bool__


class Emitter(ABC):
    """Each adapter mixes this into its compiler's lowering class, through `CheckedLowering`."""

    # The compiler's class supplies these.
    blkmap: dict[int, Block]
    blocks: dict[int, IrBlock]
    fndesc: Any
    func_ir: FunctionIr
    loc: Loc
    metadata: dict[str, Any]

    words: Builder

    def examine_function(self) -> None:
        self.unit: Unit = self.metadata["safeview"]
        self.program = self.unit.twin.program
        self.ir, self.types = self.program.target.ir, self.program.target.types
        self.finder = self.unit.finder
        self.statements = [s for block in self.blocks.values() for s in block.body]

    def unchecked_at(self, note: str, loc: Loc) -> Unchecked:
        function = self.unit.source.function(loc)
        return Unchecked(note, loc.filename, loc.line, function, self.program.table.kernel)

    def run(self, rule: Rule, *args: Value, array: Word | None = None, apart: bool = False) -> Word:
        """Calls one of safeview's own device functions. `array`, of words, is a last argument."""
        arrays = [] if array is None else [array]
        found = [self.types.int64] * len(args) + [self.program.report_type] * len(arrays)
        compiled = compile_rule(self.program.target, rule, *found)
        return self.call_runtime(compiled, [*map(self.as_word, args), *arrays], apart)

    def run_rarely(self, rule: Rule, *args: Value, array: Word | None = None) -> Word:
        """As `run`, for a rule that only runs if something looks wrong."""
        if not self.program.target.has_blocks:
            return self.run(rule, *args, array=array, apart=True)
        self.program.routines[rule] = None
        arrays = [] if array is None else [self.words.address_of(array)]
        return self.words.call_linked(routines.name_of(rule), *map(self.as_word, args), *arrays)

    def fill_report(self, words: dict[int, Value]) -> None:
        """`words` are by their positions."""
        builder = self.words
        if not self.program.target.has_blocks:
            for at, value in words.items():
                builder.store(self.as_word(value), builder.word_at(self.report, at))
            return
        # As one piece of assembly, which the compilers pass on in a fraction of the time.
        constants = {at: value if isinstance(value, int) else None for at, value in words.items()}
        operands = [value for value in words.values() if not isinstance(value, int)]
        text = saving.stores(constants)
        constraints = "l," * (1 + len(operands)) + "~{memory}"
        builder.assembly(text, constraints, builder.address_of(self.report), *operands)

    def as_word(self, value: Value) -> Word:
        word = value.word if isinstance(value, Computed) else value
        return self.words.word(word) if isinstance(word, int) else word

    def calls_word(self) -> Word:
        """`layout.CALLS`, for the helper that the current statement calls."""
        builder = self.words
        places = self.unit.source.calls((self.loc, *getattr(self.loc, "calls", ())))
        calls = builder.shl(self.launch_word(layout.CALLS), builder.word(layout.CALL_BITS))
        return builder.or_(calls, builder.word(self.program.table.add_call(places)))

    def effects(self, statement: Statement) -> Effects:
        call = getattr(statement, "value", None)
        if not (isinstance(call, self.ir.Expr) and call.op == "call"):
            return Effects(reads=bool(self.finder.accesses(statement)))
        if helper := self.unit.helper_of(call):
            return helper.effects
        intrinsic = self.finder.intrinsic(statement)
        return Effects(intrinsic.observes, intrinsic.orders, polls=intrinsic.polls)

    def widen(self, found: NumbaType, value: Any) -> Item:
        """An item of a subscript. All that the compilers take for an integer becomes a word."""
        types = self.types
        if isinstance(found, types.Optional):
            found, value = found.type, self.converted(value, found, found.type)
        if isinstance(found, types.Array | types.IntEnumMember):
            found, value = found.dtype, self.number_in(value, found)
        if not isinstance(found, types.Integer | types.Boolean | types.Float):
            return Item(found, value)
        wide = types.intp if getattr(found, "signed", True) else types.uintp
        return Item(wide, self.converted(value, found, wide))

    @abstractmethod
    def converted(self, value: Any, source: NumbaType, target: NumbaType) -> Any: ...

    @abstractmethod
    def number_in(self, value: Any, found: NumbaType) -> Any:
        """An array of rank 0, or the member of an enum."""

    @abstractmethod
    def let_integers_wrap(self) -> None:
        """Withdraws the compiler's promise to LLVM that the function's sums never overflow.

        With it, LLVM turns `m - n >= 0` into `m >= n`. An index that has overflowed could then
        pass a guard, or the branch that a proof rests on.
        """

    @abstractmethod
    def launch_word(self, word: int) -> Word: ...

    @property
    @abstractmethod
    def report(self) -> Word:
        """The pointer to the thread's report."""

    @property
    @abstractmethod
    def thread_state(self) -> Word:
        """The pointer to the words that the thread keeps for the optional checks."""

    @abstractmethod
    def element_pointer(self, array: Var, indices: list[Word]) -> Pointer:
        """Points to an element of an array variable. Each index must be in bounds."""

    @abstractmethod
    def record_pointer(self, record: Var) -> Pointer: ...

    @abstractmethod
    def bits_of(self, number: Var, dtype: NumbaType) -> list[Word]:
        """A variable as an array of `dtype` would hold it: an unsigned word for each part."""

    @abstractmethod
    def zero_if(self, number: Var, flag: Flag) -> None:
        """Changes the variable that the current statement has set."""

    @abstractmethod
    def turns_of_slice(self, array: Var, axis: int, item: Item) -> Turns:
        """The indices that a slice selects."""

    @abstractmethod
    def tag_and_shape(self, array: Var) -> tuple[Word, list[Word]]:
        """Returns the tag and the extents of an array variable."""

    @abstractmethod
    def word_of(self, integer: Var) -> Word:
        """Returns the value of an integer variable."""

    @abstractmethod
    def index_items(self, index: Var) -> list[Item]:
        """Returns the items of a subscript, each as `widen` gives it."""

    @abstractmethod
    def checkpoint(self, loop: CountedLoop) -> Callable[[], None]:
        """Reads all that the loop changes. The result emits the code that writes it back."""

    @abstractmethod
    def lower_copy(self, blocks: dict[int, Block]) -> None:
        """Lowers blocks of IR, by their labels, into new blocks. They will be lowered again."""

    @abstractmethod
    def call_runtime(self, compiled: CompileResult, words: list[Word], apart: bool) -> Word:
        """Calls a compiled rule. With `apart` it is not inlined, and may spoil `layout.LOG`."""

    @abstractmethod
    def stop_thread(self) -> None:
        """Ends the current block with code that ends the thread."""
