"""The operations that each back end supplies to the code in `recorder` and `waiting`.

`base` is an address and `word` counts 64-bit words from it. Every access is atomic and
visible to all threads. The atomic updates return the old value, and `compare_and_swap` also
orders the accesses around it, as a lock needs.
"""

from collections.abc import Callable
from typing import Any


class Operation:
    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, *args: Any) -> int:
        raise TypeError(f"{self.name} only exists in compiled code")


load: Callable[[int, int], int] = Operation("load")
store: Callable[[int, int, int], int] = Operation("store")
add: Callable[[int, int, int], int] = Operation("add")
maximum: Callable[[int, int, int], int] = Operation("maximum")
compare_and_swap: Callable[[int, int, int, int], int] = Operation("compare_and_swap")
fence: Callable[[], int] = Operation("fence")
nanoseconds: Callable[[], int] = Operation("nanoseconds")
# The thread's number in its launch. The CPU has to be told, so the argument is that number.
position: Callable[[int], int] = Operation("position")
# Writes the words of `layout.PLACE`, from `base`, `word` on.
store_place: Callable[[int, int], int] = Operation("store_place")
# GPU only: a block barrier that counts the threads whose argument is not 0.
barrier_count: Callable[[int], int] = Operation("barrier_count")
