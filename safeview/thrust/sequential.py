"""What the algorithms of these names do inside a kernel, where the calling thread runs them."""

import operator
from typing import Any

import numpy as np


def reduce(source: Any, init: Any = None, op: Any = operator.add) -> Any:
    if init is None:
        if len(source) == 0:
            return source.dtype.type(0)
        total, first = source[0], 1
    else:
        total, first = init, 0
    for k in range(first, len(source)):
        total = op(total, source[k])
    return total


def inclusive_scan(source: Any, out: Any, op: Any = operator.add) -> None:
    for k in range(len(source)):
        if k == 0:
            out[k] = source[k]
        else:
            out[k] = op(out[k - 1], source[k])


def sort(keys: Any, compare: Any = operator.lt) -> None:
    """Heapsort, which takes n log n steps at worst and no stack. NaNs go last."""
    end = len(keys)
    unheaped = end // 2
    while end > 1:
        if unheaped > 0:
            unheaped -= 1
            key = keys[unheaped]
        else:
            end -= 1
            key = keys[end]
            keys[end] = keys[0]
        hole = unheaped
        while 2 * hole + 1 < end:
            child = 2 * hole + 1
            later = keys[child]
            if child + 1 < end:
                other = keys[child + 1]
                if later == later and (other != other or compare(later, other)):
                    child, later = child + 1, other
            if not (key == key and (later != later or compare(key, later))):
                break
            keys[hole] = later
            hole = child
        keys[hole] = key


def lower_bound(keys: Any, value: Any, compare: Any = operator.lt) -> int:
    low, high = 0, len(keys)
    while low < high:
        middle = (low + high) // 2
        key = keys[middle]
        if key == key and (value != value or compare(key, value)):
            low = middle + 1
        else:
            high = middle
    return low


def fill(out: Any, value: Any) -> None:
    for index in np.ndindex(out.shape):
        out[index] = value


def copy(source: Any, out: Any) -> None:
    for index in np.ndindex(source.shape):
        out[index] = source[index]
