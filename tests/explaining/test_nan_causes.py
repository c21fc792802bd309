"""The operation that made a NaN or an infinity."""

import math

import numpy as np
from causes import marks, notes
from compiler import cuda, float32
from support import faults, only_fault, vector

import safeview as sv

LEFT_OUT = (
    "The values behind it are left out: this launch or a later one may have overwritten what the "
    "thread read."
)


def test_a_division_in_a_helper(backend):
    x, out = backend.array([2.0, 0.0]), backend.zeros(2, "f8")

    def inverse(length):
        return 1.0 / length  # DIVISION

    def normalise(i):
        unit = x[i] * inverse(x[i])  # PRODUCT
        out[i] = 2 * unit + 1

    fault = only_fault(sv.for_each, 2, normalise, checks="nan")
    assert notes(fault, "operation", "read") == [
        "The NaN was made by 0.0 * inf",
        "The infinity was made by 1.0 / 0.0",
        "The operands came from x[1], which holds 0.0",
    ]
    assert marks(fault, "operation") == ["PRODUCT", "DIVISION"]


def test_a_function_of_math_and_an_argument(launch):
    @cuda.jit
    def kernel(out, x, shift):
        out[cuda.grid(1)] = math.sqrt(x[cuda.grid(1)] - shift) + 1

    args = vector([0, 0], "f4"), vector([4, 1], "f4"), np.float32(2)
    fault = only_fault(launch, sv.checked(kernel, checks="nan"), (1, 2), *args)
    assert notes(fault, "operation", "number") == [
        "The NaN was made by sqrt(-1.0)",
        "They also came from shift = 2.0",
    ]


def test_an_overflow_happens_only_at_the_width_that_numba_uses(launch):
    @cuda.jit
    def kernel(out, x):
        wide = x[0] * 1e30
        out[0] = wide + x[0] * float32(1e30)  # OVERFLOW

    kernel = sv.checked(kernel, checks="inf")
    fault = only_fault(launch, kernel, (1, 1), vector([0.0]), vector([1e30], "f4"))
    assert notes(fault, "operation") == ["The infinity was made by 1e+30 * 1e+30"]
    assert marks(fault, "operation") == ["OVERFLOW"]


def test_a_store_that_narrows(backend):
    x, out = backend.array([1e300]), backend.zeros(1, "f4")
    fault = only_fault(sv.for_each, 1, lambda i: sv_copy(out, x), checks="inf")
    assert notes(fault, "operation") == ["The infinity was made by storing 1e+300"]


def sv_copy(out, x):
    out[0] = x[0]


def test_one_that_was_only_read(backend):
    x, out = backend.array([np.nan]), backend.zeros(1, "f8")
    fault = only_fault(sv.for_each, 1, lambda i: sv_copy(out, x), checks="nan")
    assert notes(fault, "operation", "read") == ["The NaN came from x[0], which holds nan"]


def test_the_launchs_own_result_is_never_given_as_the_cause(backend):
    x, mass = backend.array([-1.0]), backend.array([0.0])

    def in_place(i):
        x[i] = math.log(x[i])

    fault = only_fault(sv.for_each, 1, in_place, checks="nan")
    assert notes(fault) == [LEFT_OUT]
    v = backend.array([1.0])

    def accelerate(i):
        v[i] += mass[i] / mass[i]

    fault = only_fault(sv.for_each, 1, accelerate, checks="nan")
    assert notes(fault, "operation") == ["The NaN was made by 0.0 / 0.0"]


def test_an_update_is_not_applied_twice(backend):
    energy, speed = backend.array([1.0]), backend.array([0.0])

    def kernel(i):
        energy[i] -= 3
        speed[i] = math.sqrt(energy[i])

    assert notes(only_fault(sv.for_each, 1, kernel, checks="nan")) == [LEFT_OUT]


def test_an_operation_on_what_has_changed_since_is_not_blamed(launch):
    @cuda.jit
    def step(rho, p, out, spoils):
        out[0] = math.log(rho[0]) + math.sqrt(p[0])
        if spoils:
            rho[0] = -1

    @cuda.jit
    def advance(rho):
        rho[0] -= 2

    for spoils in (True, False):
        rho, p, out = vector([1.0]), vector([-4.0]), vector([0.0])
        with faults() as found:
            sv.checked(step, checks="nan")[1, 1](rho, p, out, spoils)
            if not spoils:
                sv.checked(advance)[1, 1](rho)
            sv.synchronize()
        assert notes(found[0], "operation") == ["The NaN was made by sqrt(-4.0)"]
