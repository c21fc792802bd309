"""The part of an entry point that all targets share: from parameters to a call of the root."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from ...runtime import layout
from .affine import AffineTest, Turns
from .callees import WORD
from .program import Unit

_SMALL = 1 << 62


def known_small(builder: Any, number: Any) -> Any:
    """The same number, in a form from which LLVM sees that it is far from negative."""
    return builder.and_(number, WORD(_SMALL - 1))


class Entry:
    """The parameters are the root's arguments and the slots, flattened as Numba flattens them,
    then the index space, then the launch words that the host supplies. Each fits in a word.

    With an index space, the root's arguments are the indices, and no parameter stands for them.
    """

    def __init__(self, root: Unit) -> None:
        self._root = root
        self._program = program = root.twin.program
        self.rank = max(program.space_words - 3, 0)
        passed = program.slot_types if self.rank else root.args + program.slot_types
        self._packer = program.target.target_context.get_arg_packer(passed)
        words = program.space_words + (layout.CALLS if program.checked else 0)
        self.has_conditional_accesses = any(a.is_conditional for a in root.row_accesses.values())
        self.parameter_types = [*self._packer.argument_types, *[WORD] * words]

    def begin(self, builder: Any, parameters: list[Any]) -> None:
        self._builder = builder
        flattened = len(self._packer.argument_types)
        self._values = list(self._packer.from_arguments(builder, parameters[:flattened]))
        self._space = parameters[flattened : flattened + self._program.space_words]
        self._launch = parameters[flattened + self._program.space_words :]
        if self.rank:
            self.count, self._start, self._step, *self.extents = self._space
        if self._program.checked:
            # One report serves all functions, so the stack does not grow with inlining.
            report = builder.alloca(
                ir.ArrayType(WORD, layout.AXES + 2 * self._program.highest_rank)
            )
            self._report = builder.bitcast(report, WORD.as_pointer())

    def unravel(self, position: Any) -> list[Any]:
        """The coordinates of a position in the index space, the last varying fastest."""
        coordinates = []
        for extent in reversed(self.extents[1:]):
            coordinates.append(self._builder.urem(position, extent))
            position = self._builder.udiv(position, extent)
        return [position, *reversed(coordinates)]

    def indices(
        self, coordinates: list[Any], is_strided: bool, row_passed: bool = False
    ) -> list[Any]:
        """The root's arguments: one integer for each axis, or one tuple of them."""
        builder = self._builder
        last = builder.mul(coordinates[-1], self._step) if is_strided else coordinates[-1]
        indices = [*coordinates[:-1], builder.add(self._start, last)]
        if row_passed and not self._program.checked:
            # LLVM then drops Numba's fix-up of negative indices, which stops vectorisation.
            *leading, start = (known_small(builder, n) for n in (*indices[:-1], self._start))
            indices = [*leading, builder.add(start, last, flags=["nsw"])]
        if len(self._root.args) == len(indices):
            return indices
        return [cgutils.pack_array(builder, indices)]

    def row_passes(self, coordinates: list[Any], count: Any, is_strided: bool) -> Any:
        """Whether the root's affine indices are good for `count` positions; None if it has none.

        In release mode, whether its own indices are known not to be negative.
        """
        if not self._program.checked and not is_strided:
            return self._builder.icmp_unsigned("<", self._start, WORD(_SMALL))
        root, indices = self._root, self.indices(coordinates, is_strided)
        if not root.row_accesses:
            return None
        typed = list(zip(root.result.fndesc.argtypes, indices + self._values, strict=False))
        test = AffineTest(
            self._program.target.target_context,
            self._builder,
            Turns(indices[-1], self._step if is_strided else WORD(1), count),
            lambda variable: typed[root.argument_positions[variable.name]],
        )
        return test.passes(root.row_accesses.values())

    def call_root(self, indices: list[Any], position: Any, row_passed: bool = False) -> Any:
        """Returns Numba's status."""
        args = indices + self._values
        if self._program.checked:
            launch = [*self._launch, WORD(layout.ROW_PASSED * row_passed), position, *self._space]
            args += [cgutils.pack_array(self._builder, launch), self._report]
        return self._program.target.call(self._builder, self._root.result.fndesc, args)[0]
