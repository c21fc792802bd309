"""The host's side of a fault log: which launches may write to it, and what its entries mean."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..faults import Fault, Losses
from ..report.text import access_message
from ..rules import bounds
from . import layout, ledger
from .recorder import worst_axis
from .sites import Site, SiteTable

_sequence = itertools.count(1)


class Origin(NamedTuple):
    """All the text of a launch. Launches with equal origins share their entries in the log."""

    table: SiteTable
    label: str | None
    file: str
    line: int
    names: tuple[str | None, ...]
    space_rank: int
    owner: ledger.Owner


@dataclass(slots=True)
class Ticket:
    number: int
    launches: int = 0
    running: int = 0


class Log:
    def __init__(self, address: int, device: int | None) -> None:
        self._address = address
        self._device = device
        self._numbers = itertools.count()
        self.tickets: dict[Origin, Ticket] = {}

    def admit(self, origin: Origin, signal: int) -> tuple[Ticket, tuple[int, ...]]:
        """Registers a launch, and returns the launch words that the host supplies."""
        ticket = self.tickets.get(origin)
        if ticket is None:
            number = next(self._numbers) % ((1 << layout.ORIGIN_BITS) - 1) + 1
            ticket = self.tickets[origin] = Ticket(number)
        repeat = min(ticket.launches, layout.MAX_REPEAT)
        ticket.launches += 1
        owner = origin.owner.number % layout.OWNERS
        return ticket, (self._address, ticket.number, owner, next(_sequence), repeat, signal)

    def forget_finished(self) -> None:
        """Only for when the log holds no fault of a finished launch."""
        self.tickets = {origin: ticket for origin, ticket in self.tickets.items() if ticket.running}

    def read(self, words: NDArray[np.int64]) -> None:
        """Hands the ledger all that is in `words`, a copy of the log with no kernel running."""
        origins = {ticket.number: origin for origin, ticket in self.tickets.items()}
        entries = words[layout.TABLE :].reshape(layout.ENTRIES, layout.ENTRY_WORDS)
        for entry in entries[entries[:, layout.KEY] != 0].tolist():
            report = entry[layout.REPORT :]
            origin = origins[report[layout.ORIGIN]]
            number = report[layout.SITE] % (1 << layout.SITE_BITS)
            site = origin.table.sites[number]
            if site.kind == "abandoned":
                ledger.add_losses(origin.owner, Losses(abandoned=entry[layout.THREADS]))
                continue
            in_launch = report[layout.POSITION]
            if origin.table.threads_cooperate:
                in_launch = entry[layout.ARRIVAL]
            order = (report[layout.SEQUENCE], in_launch)
            ledger.add(origin.owner, order, self._fault(entry, origin, site))
        owners = {origin.owner.number % layout.OWNERS: origin.owner for origin in self.tickets}
        for counter, owner in owners.items():
            if dropped := int(words[layout.DROPPED + counter]):
                ledger.add_losses(owner, Losses(dropped=dropped))

    def _fault(self, entry: list[int], origin: Origin, site: Site) -> Fault:
        report = entry[layout.REPORT :]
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
        on_gpu = self._device is not None
        return Fault(
            kind=kind,
            message=message,
            access=site.access,
            array=array,
            label=origin.label,
            kernel=origin.table.kernel,
            function=site.function,
            file=site.file,
            line=site.line,
            launch_file=origin.file,
            launch_line=origin.line,
            device=self._device,
            index=index,
            shape=shape,
            axis=axis,
            iteration=_iteration(report, origin.space_rank) if origin.space_rank else None,
            block=tuple(entry[layout.PLACE : layout.PLACE + 3]) if on_gpu else None,
            thread=tuple(entry[layout.PLACE + 3 : layout.PLACE + 6]) if on_gpu else None,
            threads=entry[layout.THREADS],
            related=site.inlined_calls + origin.table.callers(report[layout.CALLS]),
        )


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
