"""No explanation is wrong: seeded random kernels beside a model that tracks every dependence.

SAFEVIEW_RANDOM_KERNELS sets how many there are.
"""

import linecache
import os
import random
import re

import numpy as np
import pytest
from causes import causes, notes
from support import only_fault

import safeview as sv

pytestmark = pytest.mark.compiled
SEEDS, SIZE, ARRAYS = int(os.environ.get("SAFEVIEW_RANDOM_KERNELS", 8)), 16, "abc"
OPERATORS = ("+", "-", "*", "&", "|", "^")


class Tracked:
    """The model's integer, with the elements and the numbers that it depends on."""

    def __init__(self, value, facts=frozenset()):
        self.value, self.facts = (int(value) + 2**63) % 2**64 - 2**63, frozenset(facts)

    def __bool__(self):
        return bool(self.value)

    def __index__(self):
        return self.value


def _operator(name):
    def method(self, other):
        other = other if isinstance(other, Tracked) else Tracked(other)
        return Tracked(getattr(int, name)(self.value, other.value), self.facts | other.facts)

    return method


for _name in ("add", "sub", "mul", "and", "or", "xor", "mod", "floordiv"):
    for _form in (f"__{_name}__", f"__r{_name}__"):
        setattr(Tracked, _form, _operator(_form))
for _name in ("__lt__", "__gt__"):
    setattr(Tracked, _name, _operator(_name))


class Modelled:
    def __init__(self, name, data):
        self.name, self.data, self.stored = name, data, {}

    def __getitem__(self, at):
        value = self.data[at]
        return self.stored.get(int(at)) or Tracked(value, [f"{self.name}[{int(at)}]={value}"])

    def __setitem__(self, at, value):
        self.stored[int(at)] = value


class Writer:
    """Draws the text of a kernel, whose last line is out of bounds."""

    def __init__(self, seed):
        self.draw, self.names = random.Random(seed), ["i", "n"]

    def expression(self, depth):
        draw = self.draw
        if depth == 0 or draw.random() < 0.15:
            return draw.choice([*self.names, *self.names[-2:], str(draw.randint(1, 9))])
        x, y = self.expression(depth - 1), self.expression(depth - 1)
        return draw.choice(
            [
                f"({x} {draw.choice(OPERATORS)} {y})",
                f"{draw.choice(ARRAYS)}[{x} % {SIZE}]",
                f"fetch({draw.choice(ARRAYS)}, {x})",
                f"pair({x}, {y})[{draw.randrange(2)}]",
                f"({x} if {y} > 5 else {self.expression(depth - 1)})",
                f"{draw.choice(['min', 'max'])}({x}, {y})",
                f"({x} // {draw.randint(2, 5)})",
            ]
        )

    def source(self, spoils):
        lines = []
        for name in "pqr":
            lines.append(f"{name} = {self.expression(2)}")
            self.names.append(name)
            if self.draw.random() < 0.4:
                lines += ["for k in range(3):", f"    {name} = {name} + {self.expression(1)} + k"]
        if spoils:  # A second run of the thread will then read something else.
            lines += [f"for k in range({SIZE}):", f"    {self.draw.choice(ARRAYS)}[k] = k * k + 20"]
        lines.append(f"out[({self.expression(2)} + r) % 1000003 + 1] = 1")
        body = "".join(f"    {line}\n" for line in lines)
        helpers = (
            f"def fetch(x, at):\n    return x[at % {SIZE}]\ndef pair(x, y):\n    return y, x\n"
        )
        return f"{helpers}def kernel(i):\n{body}"


def claimed_facts(fault):
    """The report's statements on the index itself, as the model spells them."""
    for note in notes(fault, "read"):
        if note.startswith(("Its own", "Their")):
            break
        if found := re.search(
            r"from (.*), which (?:now )?holds? (.*?)(?:, and from more.*)?$", note
        ):
            elements, values = (re.split(", | and ", each) for each in found.groups())
            yield from (
                f"{element}={value}" for element, value in zip(elements, values, strict=True)
            )
    for note in notes(fault, "number"):
        yield from re.findall(r"\w+ = -?\d+", note)


@pytest.mark.parametrize("spoils", [False, True])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_stated_fact_is_true(backend, seed, spoils, record_property):
    source, draw = Writer(seed).source(spoils), np.random.default_rng(seed)
    file = f"<random causes {seed} {spoils}>"
    linecache.cache[file] = (len(source), None, source.splitlines(True), file)
    data = {name: draw.integers(-9, 30, SIZE) for name in ARRAYS}
    real = {name: sv.viewer(backend.zeros(SIZE)) for name in ARRAYS}
    real |= {"n": int(draw.integers(1, 50)), "out": backend.zeros(1)}
    for name in ARRAYS:
        with sv.KernelLabel(name):
            given, target = backend.array(data[name]), real[name]
            sv.for_each(SIZE, lambda i: target.store(i, given[i]))  # noqa: B023
    exec(compile(source, file, "exec"), real)
    fault = only_fault(sv.for_each, range(seed % 5, seed % 5 + 1), real["kernel"])

    class Out:
        def __setitem__(self, index, value):
            self.index = index if isinstance(index, Tracked) else Tracked(index)

    model = {name: Modelled(name, data[name]) for name in ARRAYS}
    model |= {"n": Tracked(real["n"], [f"n = {real['n']}"]), "out": Out()}
    exec(source, model)
    model["kernel"](Tracked(seed % 5, [f"i = {seed % 5}"]))
    index, claimed = model["out"].index, set(claimed_facts(fault))
    assert fault.index == (index.value,)
    read = {fact[0] for fact in index.facts if "[" in fact}
    if is_left_out := bool(notes(fault, "note")):
        assert spoils and not claimed
    else:
        stale = {fact for fact in claimed if spoils and "now hold" in "".join(notes(fault, "read"))}
        assert claimed - stale <= index.facts, source
        if not spoils and len(index.facts) <= 2:
            assert claimed == index.facts, source
        assert spoils or bool(read) == bool(notes(fault, "read")), source
    for each in causes(fault, "writer"):
        if found := re.search(r"'<lambda>' under '(\w)' may have written '(\w)'", each.note):
            assert found[1] == found[2]
        else:
            assert re.search("zeros|upload" + "|'kernel'" * spoils, each.note)
    record_property("left out", is_left_out)
    record_property("facts", len(claimed))
