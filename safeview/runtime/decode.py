"""Turns the integers of threads' reports back into faults, and hands those to the ledger."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from ..abi import bounds, layout
from ..abi.origin import Origin
from ..abi.recorder import worst_axis
from ..abi.sites import Site
from ..checks import registry
from ..core import wording
from ..core.faults import Fault, Order, Unchecked, is_in_algorithm
from ..interfaces.check import Finding
from . import ledger, observer

# Each gives the findings of one log back, with their causes. They come from the layers above.
explainers: list[Callable[[list[Finding]], list[Finding]]] = []


def decode(
    order: Order,
    report: list[int],
    place: Sequence[int] | None,
    threads: int,
    origin: Origin,
    site: Site,
    device: int | None,
) -> Finding:
    """`place` holds the words from `layout.PLACE`, if the launch has a grid."""
    kind, message, array = site.kind, site.message, site.array
    index = shape = axis = offset = None
    if site.reach is not None:
        from . import pointer_faults  # It needs NumPy, which `import safeview` must not load.

        message, array, index, shape, axis, offset = pointer_faults.describe(site, report, origin)
    elif site.access is not None and array is not None:
        if argument := report[layout.TAG] & layout.ARGUMENT_MASK:
            array = origin.names[argument - 1] or array
        rank = report[layout.SITE] >> layout.SITE_BITS
        shape = tuple(report[layout.AXES + 1 : layout.AXES + 2 * rank : 2])
        if kind == "access":
            verdict, worst = worst_axis(report)
            kind = bounds.KINDS[verdict]
            index = None if site.subscripts is None else tuple(_index(report, site.subscripts))
            axis = None if kind == "null-pointer" else worst
            message = wording.access_message(kind, site.access, array, index, shape)
        else:
            index = tuple(report[layout.AXES : layout.AXES + 2 * rank : 2])
            # A record that a helper is given has no index.
            message = wording.action(site.access, array, index or None, field=site.field)
    elif site.values:
        message = message.format(*map(_value, report[layout.AXES :: 2], site.values))
    block, thread, grid_dim, block_dim = (
        None if place is None else tuple(place[at : at + 3]) for at in range(0, 12, 3)
    )
    (blamed, *related) = origin.places(site, report[layout.CALLS])
    is_warning = report[layout.TAG] & layout.WARNING
    fault = Fault(
        kind=kind,
        severity="warning" if is_warning else "error",
        message=message,
        access=site.access,
        array=array,
        label=origin.label,
        kernel=origin.table.kernel,
        function=blamed.function,
        file=blamed.file,
        line=blamed.line,
        columns=None if is_in_algorithm(site.file) else site.columns,
        launch_file=origin.file,
        launch_line=origin.line,
        device=device,
        index=index,
        shape=shape,
        axis=axis,
        offset=offset,
        iteration=origin.iteration(report, report[layout.POSITION]),
        block=block,
        thread=thread,
        grid_dim=grid_dim,
        block_dim=block_dim,
        threads=None if report[layout.TAG] & (layout.WARNING | layout.GOES_ON) else threads,
        related=tuple(related),
    )
    if site.reach is not None:
        fault = pointer_faults.in_freed_memory(fault, site, report, origin)
    finding = Finding(order, fault, origin, site, report)
    check = registry.of_kind(kind)
    return finding._replace(fault=check.decode(finding)) if check else finding


def hand_in(findings: Iterable[Finding]) -> None:
    """Lets each check drop the faults that only follow from others, and keeps the rest."""
    ordered = sorted(findings, key=lambda finding: finding.order)
    for rewriter in registry.rewriters(registry.reporting({each.fault.kind for each in ordered})):
        ordered = rewriter.sift(ordered)
    suppresses, sifted = observer.current.suppresses, []
    for _, launch in itertools.groupby(ordered, lambda finding: finding.order[0]):
        kept = found = [each._replace(is_suppressed=suppresses(each.fault)) for each in launch]
        for check in registry.chosen(frozenset(dict(found[0].origin.notes))):
            kept = check.sift(kept, found, ledger.since_last_error[check.name])
        sifted += kept
    for explain in explainers if sifted else ():
        sifted = explain(sifted)
    for order, fault, origin, site, *_ in sifted:
        if site.kind == "unchecked":
            place = (fault.file, fault.line, fault.function)
            ledger.add_unchecked(origin.owner, Unchecked(fault.message, *place, fault.kernel))
        else:
            ledger.add(origin.owner, order, fault)


def _value(word: int, dtype: str) -> object:
    import numpy as np  # `import safeview` must not load it.

    return np.array([word], np.int64).view(dtype)[0]


def _index(report: list[int], subscripts: int) -> Iterator[int | None]:
    for axis in range(subscripts):
        mode, word = report[layout.MODES] >> 2 * axis & 3, report[layout.AXES + 2 * axis]
        if mode == bounds.SLICED:
            yield None
        else:
            yield word % (1 << 64) if mode == bounds.UNSIGNED else word
