"""Launches a random kernel with all its guards, and holds the prover's claims against its faults.

The sizes of the arrays follow the faults, so that most launches are at the very edge.
"""

import contextlib
import random
import uuid
from typing import NamedTuple
from unittest import mock

import numpy as np
from compiler import cuda, types
from random_programs import ARRAYS, MOST_THREADS, NUMBERS, Program

import safeview as sv
from safeview.frontends.numba.codegen import proving
from safeview.frontends.numba.sketching.functions import TOUCH
from safeview.frontends.ptx.guards import instrument
from safeview.launch import builds
from safeview.prover import proof
from safeview.prover.conditions import Facts
from safeview.runtime import observer

LARGEST = 2000
_EDGES = [2**15, 2**16, 2**30, 2**31, 2**32, 2**62, 2**63]


class Record(NamedTuple):
    facts: Facts
    # The line of each bad index and of each negative one, and the arrays that had a race.
    bad: set
    negative: set
    raced: set


class Trial:
    """`kind` is "numba", "race" or "cpp"."""

    def __init__(self, kind, seed):
        self._kind, self._draw = kind, random.Random(f"{kind} {seed}")
        self.program = Program(self._draw, kind == "cpp", writes=kind == "race")
        self._negative = self._draw.choice(["error", "warn"])
        self._shapes = [[8] * (1 + (k in self.program.matrices)) for k in range(ARRAYS)]
        self._memory = sv.DeviceVector(np.arange((ARRAYS + 1) * LARGEST, dtype="i4") % 11)
        self._change_numbers()
        self.sketch, self._lines = None, {}

    def records(self, count):
        kernel = self._compile("guarded")
        for _ in range(count):
            with self._guarded():
                faults, _ = self._launch(kernel)
            yield Record(self._facts, *self._judge(faults))
            self._move_on(faults)

    def outcomes(self, count):
        """For each launch, the reports and the sums with all guards, and then with proofs."""
        guarded, proved = self._compile("guarded"), self._compile("proved")
        for _ in range(count):
            with self._guarded():
                expected = self._launch(guarded)
            yield expected, self._launch(proved)
            self._move_on(expected[0])

    def contradictions(self, records):
        """Each fault at a site that a proof covers, whether that is of its launch or an earlier."""
        proofs, self.claims = [], 0
        for at, (facts, bad, negative, raced) in enumerate(records):
            is_covered = any(holds(*facts) for holds, _ in proofs)
            # A launch that an earlier proof covers tests its conditions, as it would in a program.
            if not (is_covered and at % 4) and (made := proof.prove(self.sketch, facts)):
                if proofs and at % 3 == 0 and (again := proof.prove_again(proofs[-1][1], facts)):
                    proofs.append((again.compiled(), proofs[-1][1]))
                proofs.append((made.conditions.compiled(), made))
                assert proofs[-1][0](*facts)
            covering = [each for holds, each in proofs if holds(*facts)]
            self.claims += sum(len(each.sites) for each in covering[-1:])
            for each in covering:
                wrong = bad & self._lines_within(each.sites)
                wrong |= negative & self._lines_within(each.sites | each.natural)
                if wrong or raced & each.ownership.private_arrays:
                    yield f"{wrong or raced} with {facts[:4]} in\n{self.program.source}"
                    break

    def _lines_within(self, sites):
        others = {line for site, line in self._lines.items() if site not in sites}
        return set(self._lines.values()) - others

    def _compile(self, name):
        source = self.program.source
        if self._kind == "cpp":
            import cupy

            return sv.checked(cupy.RawKernel(f"{source}// {name} {uuid.uuid4()}", "kernel"))
        namespace = {"cuda": cuda, **{n: getattr(types, n) for n in dir(types) if "int" in n}}
        exec(compile(source, f"<{name} {id(self)}>", "exec"), namespace)
        checks = "race" if self._kind == "race" else None
        return sv.checked(cuda.jit(namespace["kernel"]), checks=checks)

    @contextlib.contextmanager
    def _guarded(self):
        """Takes the sketch and the facts, but lets nothing be proved."""
        sketch_kernel, sketch_ptx = proving.sketch_kernel, instrument.PtxSketch
        choose = builds.Variants.choose

        def note_numba(kernel, *args):
            self.sketch = sketch_kernel(kernel, *args)
            for (unit, statement, axis), site in kernel.sites.items():
                every = (s for block in unit.finder.func_ir.blocks.values() for s in block.body)
                line = next(each.loc.line for each in every if id(each) == statement)
                if axis != TOUCH:
                    self._lines[site] = line
            return self.sketch

        def note_ptx(*args):
            self.sketch = (drawn := sketch_ptx(*args)).sketch
            body = args[0].instructions()
            every = [a for each in body for a in instrument.accesses.accesses_of(each)]
            for other, access in enumerate(every, len(every)):
                site = drawn.accesses.index(access) if access in drawn.accesses else other
                self._lines[site] = access.instruction.location.line
            return drawn

        def note_facts(variants, grid, device, known):
            space, values, extents, overlap = known
            numbers = [each if isinstance(each, int | np.integer) else None for each in values]
            pairs = [(x, y) for x in range(ARRAYS + 3) for y in range(x, ARRAYS + 3)]
            shared = {pair for pair in pairs if overlap and self._kind == "race" and overlap(*pair)}
            self._facts = Facts((*grid.dims, 0), space, numbers, extents, lambda *p: p in shared)
            return choose(variants, grid, device, known)

        with (
            mock.patch.multiple(proving, sketch_kernel=note_numba, prove=lambda *args: None),
            mock.patch.multiple(instrument, PtxSketch=note_ptx, prove=lambda *args: None),
            mock.patch.object(builds.Variants, "choose", note_facts),
        ):
            yield

    def _launch(self, kernel):
        found = []
        arrays = [
            self._memory[start : start + int(np.prod(shape))].reshape(shape)
            for start, shape in zip(self._starts, self._shapes, strict=True)
        ]
        sums = sv.DeviceVector(np.zeros(ARRAYS * MOST_THREADS, "i4"))
        args = (*arrays, sums, *self._data, *self._numbers)
        grid = (self._blocks, ARRAYS)
        with (
            mock.patch.object(observer.current, "negative", self._negative),
            mock.patch.object(observer.current, "found", lambda _, fault: found.append(fault)),
        ):
            if self._kind == "cpp":
                kernel(grid, (self._threads,), (*args, *(np.int32(len(a)) for a in arrays)))
            else:
                kernel[grid, self._threads](*args)
            sv.synchronize()
        return found, sums.to_host().tolist()

    def _judge(self, faults):
        # A load that NVRTC has moved can get the kernel's first line, which is in that file.
        faults = [f for f in faults if not f.file.endswith("random_programs.py")]
        bad = {f.line for f in faults if f.kind in ("out-of-bounds", "negative-index", "exception")}
        races = [f for f in faults if "race" in f.kind and f.line in self.program.lines]
        negative = {f.line for f in faults if f.line in bad and f.index and max(f.index) < 0}
        negative |= {f.line for f in faults if f.kind == "negative-index"}
        return bad, negative, {self.program.lines[f.line] for f in races}

    def _move_on(self, faults):
        draw, has_grown = self._draw, False
        for fault in faults:
            if (
                fault.kind == "out-of-bounds"
                and (k := self.program.lines.get(fault.line)) is not None
            ):
                # A row or a slice does not say which axis of its array is short.
                axis = draw.randrange(len(self._shapes[k]))
                missing = max(
                    at + 1 - size for at, size in zip(fault.index, fault.shape, strict=False)
                )
                if 0 < missing <= LARGEST ** (1 / len(self._shapes[k])) - 1 - self._shapes[k][axis]:
                    self._shapes[k][axis] += missing * draw.choice([1, 1, 2]) // 2 or 1
                    has_grown = True
        if not has_grown:
            for shape in self._shapes:
                axis = draw.randrange(len(shape))
                shape[axis] = max(shape[axis] - draw.choice([0, 1, 1, 1, 2, shape[axis] // 2]), 0)
        if draw.random() < (0.05 if has_grown else 0.4):
            self._change_numbers()

    def _change_numbers(self):
        draw = self._draw

        def number(dtype, is_small):
            value = draw.choice([*range(-2, 13), *range(4, 9)])
            if not is_small and draw.random() < 0.3:
                value = draw.choice(
                    [draw.randrange(60), draw.choice(_EDGES) * draw.choice([1, -1])]
                )
                value += draw.randint(-2, 1)
            return np.array(value % 2**64, "u8").astype(dtype)[()]

        self._numbers = [number(dtype, name in "st") for name, dtype in NUMBERS.items()]
        self._blocks, self._threads = draw.randint(1, 3), draw.choice([1, 2, 3, 4, 5, 8])
        words = [[number(dtype, False) for _ in range(8)] for dtype in ("i4", "u1")]
        self._data = [sv.DeviceVector(np.array(each)) for each in words]
        # Now and then two arrays overlap.
        self._starts = [draw.choice([k * LARGEST] * 3 + [0, 1]) for k in range(ARRAYS)]
