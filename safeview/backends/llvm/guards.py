"""The test in front of an access. What a failed test means is for `rules.bounds` to say."""

import functools
from typing import Any, NamedTuple

from numba.core import cgutils, types

from ...instrument.accesses import Access, Elementwise
from ...rules import bounds
from ...runtime import layout
from .callees import WORD


class Index(NamedTuple):
    """A subscript that passed its guard. Its integers are unsigned, so Numba does not wrap them."""

    type: Any
    value: Any


def guard(lowering: Any, statement: Any, access: Access) -> Index | None:
    builder, program, fast = lowering.builder, lowering.program, lowering.loops.fast
    if access.whole and not program.tags_null:
        return None
    tag, shape = _tag_and_shape(lowering, access.array)
    items = [] if access.whole else _index_items(lowering, access)
    axes, subscripts = _integer_axes(items, len(shape))
    words, modes = [WORD(0)] * len(shape), 0
    checked = [Index(item_type, value) for item_type, value, _ in items]
    failures = [_has_flag(builder, tag, layout.NULL)] if program.tags_null else []
    may_warn = False
    for at, axis in axes.items():
        item_type, index, is_literal = items[at]
        mode = bounds.WRAPPING if is_literal else bounds.SIGNED
        mode = mode if item_type.signed else bounds.UNSIGNED
        words[axis], modes = index, modes | mode << 2 * axis
        if fast is None or not fast.is_proven(statement, axis):
            index = _wrapped(lowering, index, shape[axis], mode, tag)
            if fast is None or not fast.speculates:
                # As unsigned, a negative index is beyond any extent.
                is_bad = builder.icmp_unsigned(">=", index, shape[axis])
                failures.append(_unless_row_passed(lowering, statement, axis, is_bad))
                may_warn |= mode == bounds.SIGNED and program.negative == "warn"
            else:
                index = fast.clamp(index, shape[axis])
                if not fast.is_known_not_empty(statement):
                    failures.append(cgutils.is_null(builder, shape[axis]))
        checked[at] = Index(types.uintp, index)
    if failures:
        site = lowering.stops.site(
            "access",
            access=access.access,
            array=lowering.finder.spelling(access.array),
            subscripts=None if access.whole else subscripts,
        )
        details = (site, tag, modes, list(zip(words, shape, strict=True)))
        failed = functools.reduce(builder.or_, failures)
        if may_warn:
            indices = [(checked[at].value, shape[axes[at]]) for at in axes]
            wrapped = _warn_or_stop_if(lowering, failed, indices, details)
            for at, index in zip(axes, wrapped, strict=True):
                checked[at] = Index(types.uintp, index)
        else:
            lowering.stops.stop_if(failed, *details)
    if not access.subscript:
        return None
    if not isinstance(lowering.finder.type_of(access.index), types.BaseTuple):
        return checked[0]
    tuple_type = types.BaseTuple.from_types([item.type for item in checked])
    values = [item.value for item in checked]
    return Index(tuple_type, lowering.context.make_tuple(builder, tuple_type, values))


def _unless_row_passed(lowering: Any, statement: Any, axis: int, is_bad: Any) -> Any:
    access, builder = lowering.unit.row_accesses.get(id(statement)), lowering.builder
    if access is None or access.terms[axis] is None:
        return is_bad
    calls = lowering.stops.launch_word(layout.CALLS)
    return builder.and_(is_bad, builder.icmp_signed("!=", calls, WORD(layout.ROW_PASSED)))


def _integer_axes(items: list[tuple[Any, Any, bool]], rank: int) -> tuple[dict[int, int], int]:
    """The axis of each integer item, by its position; and how many axes all the items span."""
    # `...` stands for the axes that the rest leaves over, and None for no axis.
    spanned = sum(not isinstance(t, types.NoneType | types.EllipsisType) for t, _, _ in items)
    axes, axis = {}, 0
    for at, (item_type, _, _) in enumerate(items):
        if isinstance(item_type, types.Integer):
            axes[at] = axis
        if isinstance(item_type, types.EllipsisType):
            axis += rank - spanned
        elif not isinstance(item_type, types.NoneType):
            axis += 1
    return axes, axis


def _warn_or_stop_if(
    lowering: Any, failed: Any, indices: list[tuple[Any, Any]], details: tuple[Any, ...]
) -> list[Any]:
    """Each of `indices` has its extent. Returns them wrapped."""
    builder, hot = lowering.builder, lowering.builder.block
    with cgutils.if_unlikely(builder, failed):
        lowering.stops.warn_or_stop(*details)
        wrapped = [_wrap(builder, index, extent) for index, extent in indices]
        cold = builder.block
    joined = [builder.phi(WORD) for _ in indices]
    for phi, (index, _), other in zip(joined, indices, wrapped, strict=True):
        phi.add_incoming(index, hot)
        phi.add_incoming(other, cold)
    return joined


def guard_shapes(lowering: Any, operation: Elementwise) -> None:
    builder, spelling = lowering.builder, lowering.finder.spelling
    if operation.field_shape is None:
        wanted = _tag_and_shape(lowering, operation.output)[1]
    else:
        wanted = list(map(WORD, operation.field_shape))
    for array in operation.inputs:
        shape = _tag_and_shape(lowering, array)[1]
        # Numba broadcasts into an array, but not into a field.
        broadcasts = operation.field_shape is None
        misfits = [cgutils.true_bit] * (len(shape) > len(wanted))
        misfits += [cgutils.true_bit] * (len(shape) < len(wanted) and not broadcasts)
        for extent, needed in zip(reversed(shape), reversed(wanted), strict=False):
            allowed = (needed, WORD(1)) if broadcasts else (needed,)
            unequal = [builder.icmp_signed("!=", extent, each) for each in allowed]
            misfits.append(functools.reduce(builder.and_, unequal))
        message = (
            f"ValueError: the shape of {spelling(array)!r} does not fit that of "
            f"{spelling(operation.output)!r}"
        )
        failed = functools.reduce(builder.or_, misfits, cgutils.false_bit)
        lowering.stops.stop_if(failed, lowering.stops.site("exception", message=message))


def _wrapped(lowering: Any, index: Any, extent: Any, mode: int, tag: Any) -> Any:
    builder, program = lowering.builder, lowering.program
    needs_tag = mode == bounds.SIGNED and program.negative != "allow"
    if mode == bounds.UNSIGNED or (needs_tag and not program.tags_allow_negative):
        return index
    wrapped = _wrap(builder, index, extent)
    if not needs_tag:
        return wrapped
    return builder.select(_has_flag(builder, tag, layout.ALLOWS_NEGATIVE), wrapped, index)


def _wrap(builder: Any, index: Any, extent: Any) -> Any:
    return builder.select(
        builder.icmp_signed("<", index, WORD(0)), builder.add(index, extent), index
    )


def _has_flag(builder: Any, tag: Any, flag: int) -> Any:
    return builder.icmp_unsigned("!=", builder.and_(tag, WORD(flag)), WORD(0))


def _tag_and_shape(lowering: Any, variable: Any) -> tuple[Any, list[Any]]:
    context, builder = lowering.context, lowering.builder
    array_type, value = _load(lowering, variable)
    is_flat = isinstance(array_type, types.NumpyFlatType)
    if is_flat:
        value = context.make_helper(builder, array_type, value).array
        array_type = array_type.array_type
    array = context.make_array(array_type)(context, builder, value)
    shape = (
        [array.nitems] if is_flat else cgutils.unpack_tuple(builder, array.shape, array_type.ndim)
    )
    # In Numba's other buffers, `parent` is a real pointer or absent.
    is_tagged = isinstance(array_type, types.Array)
    return builder.ptrtoint(array.parent, WORD) if is_tagged else WORD(0), shape


def _index_items(lowering: Any, access: Access) -> list[tuple[Any, Any, bool]]:
    """The type and value of each item of the subscript, and whether it is a literal."""
    if access.index is None:
        return [(types.intp, WORD(0), True)]
    index_type, value = _load(lowering, access.index)
    items = [(index_type, value)]
    if isinstance(index_type, types.BaseTuple):
        values = cgutils.unpack_tuple(lowering.builder, value, len(index_type))
        items = list(zip(index_type, values, strict=True))
    literal = lowering.unit.source.literal_items(lowering.func_ir, access.index, len(items))
    return [(*_widen(lowering, *item), flag) for item, flag in zip(items, literal, strict=True)]


def _widen(lowering: Any, item_type: Any, value: Any) -> tuple[Any, Any]:
    """Brings everything that Numba accepts as an integer to 64 bits."""
    context, builder = lowering.context, lowering.builder
    if isinstance(item_type, types.Optional):
        item_type, value = item_type.type, context.cast(builder, value, item_type, item_type.type)
    if isinstance(item_type, types.Array):
        data = context.make_array(item_type)(context, builder, value).data
        item_type, value = item_type.dtype, context.unpack_value(builder, item_type.dtype, data)
    if isinstance(item_type, types.IntEnumMember):
        item_type = item_type.dtype
    if not isinstance(item_type, types.Integer | types.Boolean | types.Float):
        return item_type, value
    wide = types.intp if getattr(item_type, "signed", True) else types.uintp
    return wide, context.cast(builder, value, item_type, wide)


def _load(lowering: Any, variable: Any) -> tuple[Any, Any]:
    actual, plain = lowering.typeof(variable.name), lowering.finder.type_of(variable)
    value = lowering.context.cast(lowering.builder, lowering.loadvar(variable.name), actual, plain)
    return plain, value
