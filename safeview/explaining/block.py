"""Runs the threads of a block as Python threads, one at a time."""

import threading
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, field

from ..simulator.monitor import Stopped


class NeedsBlock(BaseException):
    """A thread that runs alone has asked for something of the others."""


@dataclass
class _Meeting:
    members: Collection[int]
    offers: dict[int, object] = field(default_factory=dict)


class Block:
    """Threads go by their numbers in the block. `own` runs on the caller's thread."""

    def __init__(self, own: int, others: Collection[int] | None) -> None:
        """Without `others`, the thread runs alone."""
        self.own = self.current = own
        self._others, self._alive = others, {own, *(others or ())}
        # The thread that runs holds it.
        self._turn = threading.Condition()
        self._meetings: dict[Hashable, _Meeting] = {}
        self._is_over = False
        # Why another thread could not go on, unless that was a fault.
        self.failure: BaseException | None = None

    def require_others(self) -> None:
        if self._others is None:
            raise NeedsBlock

    def run(self, body: Callable[[], None]) -> None:
        started = []
        try:
            with self._turn:
                try:
                    for number in self._others or ():
                        thread = threading.Thread(target=self._run_other, args=(number, body))
                        thread.start()
                        started.append(thread)
                    body()
                finally:
                    self._end()
        finally:
            for thread in started:
                thread.join()
            self.current = self.own

    def meet(self, key: Hashable, members: Collection[int], offer: object) -> dict[int, object]:
        """Waits until each member has come or has left. Returns the offers of those that came."""
        number, meeting = self.current, self._meetings.setdefault(key, _Meeting(members))
        meeting.offers[number] = offer
        self._settle()
        self._turn.wait_for(lambda: self._is_over or self._meetings.get(key) is not meeting)
        self.current = number
        if self._is_over:
            raise Stopped
        return meeting.offers

    def _run_other(self, number: int, body: Callable[[], None]) -> None:
        with self._turn:
            self.current = number
            try:
                if not self._is_over:
                    body()
            except Stopped:
                pass
            except BaseException as error:
                self.failure = error
                self._end()
            self._alive.discard(number)
            self._settle()

    def _settle(self) -> None:
        for key, meeting in list(self._meetings.items()):
            may_be_all = len(meeting.offers) >= len(self._alive) or len(meeting.members) <= 32
            if may_be_all and self._alive.intersection(meeting.members) <= meeting.offers.keys():
                del self._meetings[key]
                self._turn.notify_all()
        if sum(len(each.offers) for each in self._meetings.values()) >= len(self._alive):
            self._end()  # They would wait for each other for ever.

    def _end(self) -> None:
        self._is_over = True
        self._turn.notify_all()
