"""Proving and deferring checks changes no report: random kernels against plain Python."""

import builtins
import contextlib
import random
import sys
from unittest import mock

import numpy as np
import pytest
from conftest import Backend

import safeview as sv
from safeview.core.faults import Groups
from safeview.prover.search import Search
from safeview.runtime import observer

THREADS, LENGTH, GUARD = 96, 24, 4
# Multiples of these wrap round to small numbers, in 32 or in 64 bits.
HUGE = [2**31, 2**32, -(2**32), 2**32 + 1, 2**62, -(2**62), 2**63 - 1, -(2**63), 2**31 - 1]


class Stopped(Exception):
    pass


class Model:
    """Runs a kernel's source as Python, one thread at a time, with NumPy's 64-bit integers."""

    def __init__(self, source, arrays, negative, numbers):
        self.groups, self.negative = {}, negative
        self.namespace = {name: Watched(self, name, array) for name, array in arrays.items()}
        self.namespace |= numbers
        self.namespace["range"] = lambda *args: map(np.int64, builtins.range(*args))
        exec(source, self.namespace)

    def run(self, indices):
        for self.thread in indices:
            with contextlib.suppress(Stopped), np.errstate(over="ignore"):
                self.namespace["kernel"](np.int64(self.thread))
        return self.groups

    def check(self, name, access, index, shape):
        index = tuple(map(int, index if isinstance(index, tuple) else (index,)))
        if any(k not in range(-n, n) for k, n in zip(index, shape, strict=True)):
            kind, stops = "out-of-bounds", True
        elif min(index) < 0 and self.negative != "allow":
            kind, stops = "negative-index", self.negative == "error"
        else:
            return index
        key = (kind, access, name, sys._getframe(2).f_lineno)
        group = self.groups.setdefault(key, [index, (self.thread,), 0 if stops else None])
        if stops:
            group[2] += 1
            raise Stopped
        return index


class Watched:
    def __init__(self, model, name, array):
        self.model, self.name, self.array = model, name, array

    def __getitem__(self, index):
        return np.int64(self.array[self.model.check(self.name, "read", index, self.array.shape)])

    def __setitem__(self, index, value):
        self.array[self.model.check(self.name, "write", index, self.array.shape)] = value

    def atomic_add(self, index, value):
        self.array[self.model.check(self.name, "atomic", index, self.array.shape)] += value


def assert_like_model(backend, source, arrays, indices, negative, **numbers):
    """Returns the kinds of fault. Each array lies between guard zones."""
    padded = {name: np.pad(array, GUARD, constant_values=-99) for name, array in arrays.items()}
    copies = {name: backend.array(array) for name, array in padded.items()}

    def inside(buffers):
        return {name: a[(slice(GUARD, -GUARD),) * a.ndim] for name, a in buffers.items()}

    namespace, groups = inside(copies) | numbers, Groups()
    exec(source, namespace)
    # As a run sees them, warnings too.
    with mock.patch.object(observer.current, "found", return_value=False) as hook:
        sv.for_each(indices, namespace["kernel"], sv.par_nosync)
        sv.synchronize()
    for call in hook.call_args_list:
        groups.add(*call.args)
    found = groups.faults()
    expected = Model(source, inside(padded), negative, numbers).run(indices)
    reported = {
        (f.kind, f.access, f.array, f.line): [f.index, f.iteration, f.threads] for f in found
    }
    assert (reported, len(found)) == (expected, len(expected)), source
    for name, array in padded.items():
        np.testing.assert_array_equal(backend.host(copies[name]), array, f"{name} in\n{source}")
    return {fault.kind for fault in found}


def random_index(draw, indirect=True):
    affine = ["k", "k + c", "c - k", "k * s", "k * s + c", "(k - first) * s", "2 * k - k + 1", "c"]
    others = ["k * k", "k // 2", "(k + c) % 7", "k ^ c", "lagging", "k + lagging"]
    return draw.choice(affine * 2 + others + ["link[k]", "link[k + c] + 1"] * 2 * indirect)


def random_statement(draw, may_write):
    index, other = random_index(draw), random_index(draw, indirect=False)
    reads = [
        f"total += a[{index}]",
        f"total += a[{index}] * b[{other}]",
        f"total += m[{other}, {index}]",
        f"total += helper(b, {index})",
        f"total += total // (a[{index}] + 1)",
        f"lagging = {other}",
        f"if a[{index}] == 3: break",
        f"if b[{index}] < 2: continue",
        f"if k % 3 == 1: total += a[{index}]",
        f"if 0 <= k + c < {LENGTH}: total += b[k + c]",
        "if total > 40: out[i, 0] = total; return" if may_write else "if total > 60: return",
        "k += 1",
        "c += 1",
    ]
    writes = [f"out[i, {index}] = total", f"out[i, {other}] += 1", f"sums.atomic_add({index}, k)"]
    return draw.choice(reads + writes * 3 * may_write)


def random_kernel(draw):
    lines = [
        "first, stop, step = span[i, 0], span[i, 1], span[i, 2]",
        "s, c = given[i, 0], given[i, 1]",
    ]
    lines += ["total = lagging = k = 0"]
    for _ in range(draw.choice([1, 1, 2])):
        indent = ""
        if draw.random() < 0.25:
            lines, indent = [*lines, "for _ in range(2):"], "    "
        span = draw.choice(["first, stop, step", "first, stop, step", "first, first + 5", "6"])
        may_write = draw.random() < 0.4
        body = [random_statement(draw, may_write) for _ in range(draw.randint(1, 4))]
        lines += [f"{indent}for k in range({span}):", *(f"{indent}    {line}" for line in body)]
    lines += ["result[i] = total + 1000 * k"]
    helper = "def helper(b, at):\n    return b[at]\n"
    return helper + "\n    ".join(["def kernel(i):", *lines])


def random_data(draw, counter_type):
    spans, given = [], []
    for _ in range(THREADS):
        base = draw.choice([0] * 8 + [int(np.iinfo(counter_type).max) - 60])
        first, step = base + draw.randrange(-1, 14), draw.choice([1, 1, 1, 2, 3, -1, -2])
        spans.append((first, first + step * draw.randrange(-1, 9), step))
        scale = draw.choice([1, 1, 1, 2, 0, -1, draw.choice(HUGE)])
        given.append((scale, draw.choice([0, 1, 2, 9, 17, -1, -base, draw.choice(HUGE)])))

    def digits(*shape):
        return np.array([draw.randrange(9) for _ in range(np.prod(shape))], "i8").reshape(shape)

    link = digits(LENGTH).astype("i4")
    link[draw.sample(range(LENGTH), 2)] = [-2, LENGTH + 1]
    return {
        "span": np.array(spans, counter_type),
        "given": np.array(given),
        "link": link,
        "a": digits(LENGTH),
        "b": digits(draw.choice([LENGTH, LENGTH, 12, 0])),
        "m": digits(LENGTH, 16),
        "out": np.zeros((THREADS, LENGTH), "i8"),
        "sums": np.zeros(LENGTH, "i8"),
        "result": np.zeros(THREADS, "i8"),
    }


@pytest.fixture
def negative(monkeypatch, seed):
    monkeypatch.setattr(observer.current, "negative", ["error", "warn", "error", "allow"][seed % 4])
    return observer.current.negative


@pytest.mark.parametrize("seed", range(32))
def test_loops(backend, seed, negative):
    draw = random.Random(seed * 2 + backend.on_device)
    source, counter_type = random_kernel(draw), draw.choice(["i4", "i8"])
    for _ in range(12):
        data = random_data(draw, counter_type)
        assert_like_model(backend, source, data, range(THREADS), negative)


@pytest.mark.parametrize("seed", range(8))
def test_indices_of_a_range(backend, seed, negative):
    draw, kinds = random.Random(seed), set()
    indices = [random_index(draw).replace("lagging", "3") for _ in range(2)]
    source = f"""def kernel(k):
        total = a[k * s + c] + m[1, {indices[0]}]
        if k % 2: total += b[{indices[1]}]
        sums.atomic_add(k - first, total)"""
    for _ in range(60):
        first, step = draw.randrange(-1, 6), draw.choice([1, 1, 2, -1])
        s, c = draw.choice([1, 1, 1, 2, -1, draw.choice(HUGE)]), draw.choice([0, 1, 9, 23])
        numbers = {"s": np.int64(s), "c": np.int64(c), "first": np.int64(first - 2)}
        space = range(first, first + step * draw.randrange(1, 30), step)
        data = random_data(draw, "i8")
        kinds |= assert_like_model(backend, source, data, space, negative, **numbers)
    assert "out-of-bounds" in kinds


@pytest.mark.parametrize("condition", ["1 < k < 22", "0 < k < 22", "1 < k < 23", "k != 9", "k < 0"])
def test_the_edges_of_a_row(backend, condition):
    source = f"def kernel(k):\n    if {condition}:\n        out[k] = a[k - 2] + b[k + 2]"
    for length in (0, 3, 13, 24):
        for space in (range(3), range(7), range(24), range(-3, 300), range(30, -5, -2)):
            arrays = {"a": np.arange(24), "b": np.arange(length), "out": np.zeros(24, "i8")}
            assert_like_model(backend, source, arrays, space, "error")


@pytest.mark.parametrize("body", ["for k in range(i): out[i] += a[k + 2]", "out[i] = a[i + 1]"])
def test_the_model_notices_a_wrong_proof(monkeypatch, body):
    """So kernels such as those above do take the paths with fewer guards."""
    monkeypatch.setattr(Search, "holds", lambda *args, **keywords: True)
    arrays = {"a": np.ones(4, "i8"), "out": np.zeros(4, "i8")}
    with pytest.raises(AssertionError):
        assert_like_model(Backend(False), f"def kernel(i):\n    {body}", arrays, range(4), "error")
