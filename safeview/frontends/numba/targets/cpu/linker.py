"""Links a compiled `for_each` function into a loop over a chunk of its index space."""

import itertools

from llvmlite import ir

from ...codegen.build import NumbaLinker
from ...codegen.program import Unit
from ..llvm.builder import WORD
from ..llvm.entry import LlvmEntry, known_small
from .symbols import needs_of

_numbers = itertools.count()


class CpuLinker(NumbaLinker):
    """The entry point takes the packed parameters, and the positions to begin and to end at."""

    def __init__(self, root: Unit, is_strided: bool) -> None:
        context = root.twin.program.target.target_context
        self.entry = f"safeview_chunk_{next(_numbers)}"
        self.library = context.codegen().create_library("safeview")
        self.library.enable_object_caching()
        module = self.library.create_ir_module("safeview")
        function_type = ir.FunctionType(ir.VoidType(), [WORD.as_pointer(), WORD, WORD])
        _emit_loops(ir.Function(module, function_type, self.entry), LlvmEntry(root), is_strided)
        self.library.add_ir_module(module)
        self.library.add_linking_library(root.result.library)
        self.library.finalize()
        self.code = self.library._get_compiled_object()
        # `print` reaches Python through these. Only code that was linked has an address for one.
        self._linked = [unit.result for unit in root.with_helpers()]
        for compiled in self._linked:
            context.codegen().set_env(context.get_env_name(compiled.fndesc), compiled.environment)

    def needs(self) -> tuple[tuple[bytes, ...], tuple[str, ...]]:
        return needs_of(self.library)


def _emit_loops(function: ir.Function, entry: LlvmEntry, is_strided: bool) -> None:
    """A fault leaves the loop along a row, and the outer one restarts it."""
    words, begin, end = function.args
    start, outer, row, done = map(function.append_basic_block, ("start", "outer", "row", "done"))
    builder = ir.IRBuilder(start)
    pointers = [builder.gep(words, [WORD(at)]) for at in range(len(entry.parameter_types))]
    entry.begin(
        builder,
        [
            builder.load(builder.bitcast(pointer, found.as_pointer()), align=1)
            for pointer, found in zip(pointers, entry.parameter_types, strict=True)
        ],
    )
    decoded = builder.block
    builder.branch(outer)

    builder.position_at_end(outer)
    position = builder.phi(WORD)
    builder.cbranch(builder.icmp_signed("<", position, end), row, done)

    builder.position_at_end(row)
    *leading, first = entry.unravel(position)
    # Unchecked rows vectorise only if LLVM sees that `first` is not negative. It loses the
    # assumption with one axis, and the mask with several.
    builder.assume(builder.icmp_signed(">=", first, WORD(0)))
    first = first if leading else known_small(builder, first)
    row_start = builder.sub(position, first)
    left, extent = builder.sub(end, row_start), entry.extents[-1]
    stop = builder.select(builder.icmp_signed("<", left, extent), left, extent)

    def emit_row(is_natural: bool) -> None:
        before = builder.block
        inner, advance, leave = map(function.append_basic_block, ("inner", "advance", "leave"))
        builder.branch(inner)
        builder.position_at_end(inner)
        column = builder.phi(WORD)
        following = builder.add(column, WORD(1), flags=["nsw"])
        indices = entry.row_indices([*leading, column], is_strided, is_natural)
        status = entry.call_root(indices, builder.add(row_start, column))
        builder.cbranch(status.is_error, leave, advance)
        builder.position_at_end(advance)
        builder.cbranch(builder.icmp_signed("<", following, stop), inner, leave)
        builder.position_at_end(leave)
        position.add_incoming(builder.add(row_start, following), leave)
        builder.branch(outer)
        column.add_incoming(first, before)
        column.add_incoming(following, advance)

    if (is_natural := entry.has_natural_indices(is_strided)) is not None:
        with builder.if_then(is_natural):
            emit_row(is_natural=True)
    emit_row(is_natural=False)

    builder.position_at_end(done)
    builder.ret_void()
    position.add_incoming(begin, decoded)
