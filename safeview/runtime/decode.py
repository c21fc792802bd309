"""Turns the integers of a thread's report back into a fault."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..faults import Fault, Place, is_in_algorithm
from ..report.text import access_message
from ..rules import bounds
from . import layout, ledger
from .recorder import worst_axis
from .sites import Site, SiteTable


class Origin(NamedTuple):
    """All the text of a launch. Launches with equal origins share their entries in the log."""

    table: SiteTable
    label: str | None
    file: str
    line: int
    names: tuple[str | None, ...]
    space_rank: int
    owner: ledger.Owner


def decode(
    report: list[int],
    place: Sequence[int] | None,
    threads: int,
    origin: Origin,
    site: Site,
    device: int | None,
) -> Fault:
    """`place` holds the words from `layout.PLACE`, if the launch has a grid."""
    kind, message, array = site.kind, site.message, site.array
    index = shape = axis = None
    if site.access is not None and array is not None:
        verdict, worst = worst_axis(report)
        kind = bounds.KINDS[verdict]
        if argument := report[layout.TAG] % (1 << layout.ARGUMENT_BITS):
            array = origin.names[argument - 1] or array
        rank = report[layout.SITE] >> layout.SITE_BITS
        shape = tuple(report[layout.AXES + 1 : layout.AXES + 2 * rank : 2])
        index = None if site.subscripts is None else tuple(_index(report, site.subscripts))
        axis = None if kind == "null-pointer" else worst
        message = access_message(kind, site.access, array, index, shape)
    block, thread, grid_dim, block_dim = (
        None if place is None else tuple(place[at : at + 3]) for at in range(0, 12, 3)
    )
    (blamed, *related) = _users_places(site, origin, report[layout.CALLS])
    is_warning = report[layout.TAG] & layout.WARNING
    return Fault(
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
        iteration=_iteration(report, origin.space_rank) if origin.space_rank else None,
        block=block,
        thread=thread,
        grid_dim=grid_dim,
        block_dim=block_dim,
        threads=None if is_warning else threads,
        related=tuple(related),
    )


def _users_places(site: Site, origin: Origin, calls: int) -> list[Place]:
    """The site and its callers. An algorithm that the host called has only its launch."""
    here = Place("", site.file, site.line, site.function)
    places = (here, *site.inlined_calls, *origin.table.callers(calls))
    launch = Place("", origin.file, origin.line, origin.table.kernel)
    return [place for place in places if not is_in_algorithm(place.file)] or [launch]


def _index(report: list[int], subscripts: int) -> Iterator[int | None]:
    for axis in range(subscripts):
        mode, word = report[layout.MODES] >> 2 * axis & 3, report[layout.AXES + 2 * axis]
        if mode == bounds.SLICED:
            yield None
        else:
            yield word % (1 << 64) if mode == bounds.UNSIGNED else word


def _iteration(report: list[int], rank: int) -> tuple[int, ...]:
    _, start, step, *extents = report[layout.SPACE : layout.SPACE + 3 + rank]
    *outer, last = map(int, np.unravel_index(report[layout.POSITION], extents))
    return (*outer, start + step * last)
