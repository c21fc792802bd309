"""Random C++ kernels with planted overruns, against a model in Python.

SAFEVIEW_RANDOM_KERNELS sets how many there are.
"""

import itertools
import os
import random

import numpy as np
import pytest
from raw import device, host, raw_kernel, run
from support import places

import safeview as sv
from safeview.ptx import effects

pytestmark = pytest.mark.compiled
THREADS, BLOCKS, MARGIN, SITES = 32, 2, 16, 7
SIZES = {"a": 400, "b": 420, "tile": 410, "table": 430, "own": 12, "out": THREADS * BLOCKS * SITES}
HEAD = """
__device__ unsigned table[430] = {NUMBERS};
__device__ __noinline__ unsigned far(const unsigned* p, int i) { return p[i]; }
__device__ unsigned near(const unsigned* p, long long i) { return *(p + i); }
extern "C" __global__ void kernel(const unsigned* a, const unsigned* b, const int* order,
    unsigned* out, unsigned* sums, int turns, SHIFTS) {
__shared__ unsigned tile[410]; unsigned own[12], sum = 0;
int t = blockIdx.x * blockDim.x + threadIdx.x;
for (int k = threadIdx.x; k < 410; k += blockDim.x) tile[k] = 3 * k;
for (int k = 0; k < 12; k++) own[k] = t + k;
__syncthreads();
""".replace("NUMBERS", str(list(range(430)))[1:-1])
HEAD = HEAD.replace("SHIFTS", ", ".join(f"int s{n}" for n in range(SITES)))
# They mean the same in both languages. `j` counts the turns of a loop.
INDICES = ["t + j", "3 * t + 2 * j", "t + 20 * j", "300 - t - j", "order[t + j]", "(t ^ 5) + j * j"]
CONDITIONS = ["1", "1", "t % 3 == 0", "t > 40", "(t + j) % 2"]
READS = ["{p}[{i}]", "far({p}, {i})", "near({p}, {i})", "*({p} + ({i}))", "far({p} + 7, {i} - 7)"]
TURNS = 6


class Site:
    def __init__(self, rng, number):
        self.number, self.condition = number, rng.choice(CONDITIONS)
        self.arrays = rng.choices(["a", "a", "b", "tile", "table"], k=rng.choice([1, 1, 2]))
        self.index, self.turns = rng.choice(INDICES), rng.choice(["1", "4", "turns"])
        self.kind = rng.choice(["read"] * 4 + ["own", "write", "atomic"])
        if self.kind == "own":
            self.kind, self.arrays, self.index = "read", ["own"], "(t + j) % 12"
        elif self.kind != "read":
            self.arrays, self.index, self.turns = ["out"], f"t * {SITES} + {number}", "1"
        self.form = rng.choice(READS)

    def text(self):
        pointer = "(t % 2 ? {1} : {0})".format(*self.arrays) if self.arrays[1:] else self.arrays[0]
        index = f"{self.index} + s{self.number}"
        action = {
            "read": f"sum = 3 * sum + {self.form.format(p=pointer, i=index)};",
            "write": f"out[{index}] = sum;",
            "atomic": f"atomicAdd(out + {index}, sum);",
        }[self.kind]
        return f"for (int j = 0; j < {self.turns}; j++) if ({self.condition}) {action}"

    def accesses(self, t, order):
        for j in range(eval(self.turns, {"turns": TURNS})):
            if eval(self.condition, names := {"t": t, "j": j, "order": order}):
                yield self.arrays[t % len(self.arrays)], eval(self.index, names)


def model(sites, shifts, data, order):
    """Each thread's sum, or None if it faults; and all the bad accesses."""
    sums, bad = [], set()
    for t in range(THREADS * BLOCKS):
        total, arrays = 0, data | {"own": range(t, t + 12)}
        for site, shift in zip(sites, shifts, strict=True):
            for name, index in site.accesses(t, order):
                if not 0 <= index + shift < SIZES[name]:
                    bad.add((t, name, site.kind, index + shift, site.number))
                    total = None
                elif site.kind == "read" and total is not None:
                    total = (3 * total + int(arrays[name][index + shift])) % 2**32
        sums.append(total)
    return sums, bad


@pytest.mark.parametrize("seed", range(int(os.environ.get("SAFEVIEW_RANDOM_KERNELS", 8))))
def test_reports_and_memory_agree_with_the_model(seed, monkeypatch):
    masks = seed % 4 == 3  # As in Triton.
    monkeypatch.setattr(effects, "needs_every_thread", lambda instruction: masks)
    rng = random.Random(seed)
    sites = [Site(rng, number) for number in range(SITES)]
    source = HEAD + "\n".join(site.text() for site in sites) + "\nsums[t] = sum;\n}"
    kernel, first_line = raw_kernel(source), HEAD.count("\n") + 1
    order = rng.choices(range(390), k=THREADS * BLOCKS + TURNS)
    data = {name: rng.choices(range(99), k=SIZES[name]) for name in "ab"}
    data |= {"tile": range(0, 3 * 410, 3), "table": range(430)}
    inputs = device(data["a"], "u4"), device(data["b"], "u4"), device(order, "i4")
    for planted, past in [(None, 0), *itertools.product(sites, (-2, 0, 1))]:
        shifts = [0] * SITES
        if planted:
            # The shift takes the outermost access to the very edge, or a little past it.
            made = [each for t in range(THREADS * BLOCKS) for each in planted.accesses(t, order)]
            room = min(SIZES[name] - 1 - index for name, index in made)
            lowest = min(index for _, index in made)
            shifts[planted.number] = past - lowest if past < 0 else room + past
        sums, bad = model(sites, shifts, data, order)
        padded = device(np.zeros(SIZES["out"] + 2 * MARGIN), "u4")
        results, found = device(np.full(len(sums), 7), "u4"), []
        try:
            out = padded[MARGIN:-MARGIN]
            run(kernel, THREADS, *inputs, out, results, TURNS, *shifts, blocks=BLOCKS)
        except sv.OutOfBoundsError as error:
            found = error.faults
        for result, total in zip(host(results).tolist(), sums, strict=True):
            assert result == total if total is not None else masks or result == 7
        assert not host(padded)[:MARGIN].any() and not host(padded)[-MARGIN:].any()
        assert sum(fault.threads for fault in found) == sums.count(None)
        for fault in found:
            t, line = fault.block[0] * THREADS + fault.thread[0], (fault, *places(fault))[-1].line
            assert (t, fault.array, fault.access, *fault.index, line - first_line) in bad
