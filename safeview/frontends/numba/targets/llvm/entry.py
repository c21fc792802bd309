"""An entry point in LLVM. Each of its parameters fits in a word."""

from typing import Any, cast

from llvmlite import ir
from numba.core import cgutils

from ...codegen.entry import Entry
from ...codegen.program import Unit
from .builder import WORD
from .target import LlvmTarget

_SMALL = 1 << 62


def known_small(builder: ir.IRBuilder, number: ir.Value) -> ir.Value:
    """The same number, in a form from which LLVM sees that it is far from negative."""
    return builder.and_(number, WORD(_SMALL - 1))


class LlvmEntry(Entry):
    def __init__(self, root: Unit) -> None:
        super().__init__(root)
        self._target = cast(LlvmTarget, self._program.target)
        self._packer = self._target.target_context.get_arg_packer(self._passed)
        self.parameter_types = [*self._packer.argument_types, *[WORD] * self._words]

    def begin(self, builder: ir.IRBuilder, parameters: list[ir.Value]) -> None:
        self._plain = builder
        flattened = len(self._packer.argument_types)
        self._values = list(self._packer.from_arguments(builder, parameters[:flattened]))
        self._take_words(self._target.builder_class(builder), parameters[flattened:])
        if self._program.checked:
            self._allocate_thread()

    def _allocate(self, words: int) -> ir.Value:
        return self._plain.bitcast(self._plain.alloca(ir.ArrayType(WORD, words)), WORD.as_pointer())

    def row_indices(
        self, coordinates: list[ir.Value], is_strided: bool, is_natural: bool
    ) -> list[ir.Value]:
        if not is_natural:
            return self.indices(coordinates, is_strided)
        # LLVM then drops Numba's fix-up of negative indices, which stops vectorisation.
        *leading, start = (known_small(self._plain, n) for n in (*coordinates[:-1], self._start))
        return [*leading, self._plain.add(start, coordinates[-1], flags=["nsw"])]

    def has_natural_indices(self, is_strided: bool) -> ir.Value | None:
        """Whether no index is negative. It is None unless that helps, as under SAFEVIEW=off."""
        if self._program.checked or is_strided:
            return None
        return self._plain.icmp_unsigned("<", self._start, WORD(_SMALL))

    def call_root(self, indices: list[ir.Value], position: ir.Value) -> Any:
        """Returns Numba's status."""
        if self.rank and len(self._root.args) != self.rank:
            indices = [cgutils.pack_array(self._plain, indices)]
        args = indices + self._values
        if self._program.checked:
            launch = self._launch_words(position)
            args += [*self._state, cgutils.pack_array(self._plain, launch), self._report]
        return self._target.call(self._plain, self._root.result.fndesc, args)[0]
