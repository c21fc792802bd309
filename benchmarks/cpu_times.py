"""Times `for_each` on the CPU beside unchecked `njit(parallel=True)`."""

import functools
import statistics
import timeit
from collections.abc import Iterator

import numpy as np
from numba import float32, njit, prange

import safeview as sv


@njit(parallel=True)
def plain_saxpy(x, y, out):
    for i in prange(out.shape[0]):
        out[i] = float32(2) * x[i] + y[i]


def saxpy(x, y, out):
    sv.for_each(len(out), lambda i: out.store(i, float32(2) * x[i] + y[i]))


@njit(parallel=True)
def plain_gather(source, where, out):
    for i in prange(out.shape[0]):
        out[i] = source[where[i]]


def gather(source, where, out):
    sv.for_each(len(out), lambda i: out.store(i, source[where[i]]))


@njit(parallel=True)
def plain_stencil(u, out):
    for y in prange(1, u.shape[0] - 1):
        for x in range(1, u.shape[1] - 1):
            out[y, x] = u[y - 1, x] + u[y + 1, x] + u[y, x - 1] + u[y, x + 1] - float32(4) * u[y, x]


def stencil(u, out):
    def update(row, column):
        y, x = row + 1, column + 1
        out[y, x] = u[y - 1, x] + u[y + 1, x] + u[y, x - 1] + u[y, x + 1] - float32(4) * u[y, x]

    sv.for_each((u.shape[0] - 2, u.shape[1] - 2), update)


def compare(scale: float, samples: int) -> Iterator[tuple[str, float, float]]:
    """Each kernel's name, and its median milliseconds unchecked and checked."""
    random, rows = np.random.default_rng(0), int(8192 * scale)
    x, y = random.random((2, rows * 8192), "f4")
    where = random.integers(0, x.size, x.size, "i4")
    for plain, checked, inputs in (
        (plain_saxpy, saxpy, (x, y)),
        (plain_gather, gather, (x, where)),
        (plain_stencil, stencil, (x.reshape(rows, -1),)),
    ):
        outputs, times = [np.zeros_like(inputs[0]) for _ in range(2)], []
        # Not in turns: Numba's threads spin for a while after each call.
        for function, out in zip((plain, checked), outputs, strict=True):
            run = functools.partial(function, *inputs, out)
            seconds = timeit.repeat(run, number=1, repeat=3 * samples)[samples:]
            times.append(1000 * statistics.median(seconds))
        assert np.array_equal(*outputs)
        yield checked.__name__, *times
