"""What real kernels do. Each is right for thread 0, and goes out of bounds in thread 1."""

import sys
import types

import numpy as np
import pytest
from compiler import PACKAGE, cuda
from numba import njit
from support import faults, only_fault, places

import safeview as sv

package, random = sys.modules[PACKAGE], cuda.random
not_in_mlir = pytest.mark.not_in_mlir


def zeros(shape, dtype="int64"):
    return sv.DeviceVector(np.zeros(shape, dtype))


def row_view(a, t):
    row = a[1]
    row[2 + t] = 7


def chained(a, t):
    a[1 + t][2] = 7


def sliced(a, t):
    a[1:, 2:][0, t] = 7


def slice_assignment(a, t):
    a[1 + t, 2:] = 7


def reshaped(a, t):
    a.reshape(6)[5 + t] = 7


def viewed(a, t):
    a.view(np.uint64)[1, 2 + t] = 7


def flat(a, t):
    a.flat[5 + t] = 7


def transposed(a, t):
    a.T[2, 1 + t] = 7


def negative_literal(a, t):
    a[-1, 2 + t] = 7


def iterated(a, t):
    for at, row in enumerate(a):
        row[2 + t] = 7 * at


def through_the_package(a, t):
    package.cuda.atomic.add(a, (1, 2 + t), 7)


def cache_hint(a, t):
    cuda.stcg(a, (1, 2 + t), 7)


@pytest.mark.parametrize(
    ("step", "access", "index", "shape"),
    [
        (row_view, "write", (3,), (3,)),
        (chained, "write", (2,), (2, 3)),
        (sliced, "write", (0, 1), (1, 1)),
        (slice_assignment, "write", (2, None), (2, 3)),
        pytest.param(reshaped, "write", (6,), (6,), marks=not_in_mlir("reshape to another rank")),
        (viewed, "write", (1, 3), (2, 3)),
        pytest.param(flat, "write", (6,), (6,), marks=not_in_mlir("subscript of .flat")),
        (transposed, "write", (2, 2), (3, 2)),
        (negative_literal, "write", (-1, 3), (2, 3)),
        pytest.param(iterated, "write", (3,), (3,), marks=not_in_mlir("enumerate")),
        (through_the_package, "atomic", (1, 3), (2, 3)),
        (cache_hint, "write", (1, 3), (2, 3)),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_ways_to_index(launch, step, access, index, shape):
    helper = cuda.jit(step)

    @cuda.jit
    def kernel(cells):
        helper(cells, cuda.threadIdx.x)

    cells = zeros((2, 3))
    fault = only_fault(launch, sv.checked(kernel), (1, 2), cells)
    assert (fault.access, fault.index, fault.shape) == (access, index, shape)
    assert fault.array == ("row" if step in (row_view, iterated) else "a")
    assert [place.function for place in places(fault)] == ["kernel"]
    assert (fault.thread, fault.threads, fault.function) == ((1, 0, 0), 1, step.__name__)
    assert cells.to_host().tolist() == [[0, 0, 0], [0, 0, 7]]


@pytest.mark.parametrize("dtype", ["float16", "complex64", "complex128", "bool", "uint8"])
def test_element_types(launch, dtype):
    @cuda.jit
    def kernel(source, out):
        out[0] = source[cuda.threadIdx.x]

    out = zeros(1, dtype)
    assert only_fault(
        launch, sv.checked(kernel), (1, 2), sv.DeviceVector([1], dtype), out
    ).index == (1,)
    assert out.to_host()[0] == 1


def test_small_integers_are_widened_and_wrap_when_stored(launch):
    @cuda.jit
    def kernel(pixels, bins):
        bins[pixels[0] * 2] = 1
        pixels[0] += 100

    pixels, bins = sv.DeviceVector([200], "uint8"), zeros(401)
    launch(sv.checked(kernel), (1, 1), pixels, bins)
    assert (pixels.to_host()[0], bins.to_host()[400]) == (44, 1)


def test_an_njit_hash_wraps_round(launch):
    @njit
    def scramble(x):
        return (x * 6364136223846793005) >> 61

    @cuda.jit
    def kernel(out):
        out[0] = scramble(cuda.threadIdx.x + 12345)

    out = zeros(1)
    launch(sv.checked(kernel), (1, 1), out)
    assert out.to_host()[0] == scramble(12345)


@pytest.mark.filterwarnings("ignore:overflow encountered")
def test_random_states(launch):
    @cuda.jit
    def kernel(generators, out):
        out[0] = random.xoroshiro128p_uniform_float64(generators, cuda.grid(1))

    states, out = np.zeros(1, random.xoroshiro128p_dtype), zeros(1, "float64")
    random.init_xoroshiro128p_states_cpu(states, 1, 0)
    expected = random.xoroshiro128p_uniform_float64(states.copy(), 0)
    fault = only_fault(launch, sv.checked(kernel), (1, 2), states, out)
    assert (fault.array, fault.index, places(fault)[-1].function) == ("states", (1,), "kernel")
    assert out.to_host()[0] == expected


def test_each_subscript_of_a_line_is_its_own_fault(launch):
    @cuda.jit
    def kernel(u):
        t = cuda.threadIdx.x
        u[0, 0] = u[t, 0] + u[0, t + 1]

    with faults() as found:
        launch(sv.checked(kernel), (1, 2), zeros((1, 1)))
    assert [(fault.index, fault.columns) for fault in found] == [
        ((0, 1), (28, 39)),
        ((1, 0), (18, 25)),
    ]


def test_exceptions(launch):
    @cuda.jit
    def kernel(a, steps):
        t = cuda.threadIdx.x
        if t == 0:
            raise ValueError("bad mesh")
        if t == 1:
            a[0] = steps[t + 1]
        if t == 2:
            a[0], a[1] = a

    with faults() as found:
        launch(sv.checked(kernel), (1, 3), zeros(3), (1, 2))
    assert [(fault.kind, fault.message.partition(":")[0]) for fault in found] == [
        ("exception", name) for name in ("ValueError", "IndexError", "ValueError")
    ]
    assert found[0].message == "ValueError: bad mesh"


def test_a_kernel_without_source_or_module(launch):
    namespace = {"cuda": cuda}
    exec("def made(cells):\n    cells[cuda.grid(1), -1] = 1", namespace)
    fault = only_fault(launch, sv.checked(cuda.jit(namespace["made"])), (1, 2), zeros((1, 1)))
    assert (fault.array, fault.file, fault.line, fault.index) == ("cells", "<string>", 2, (1, -1))


def test_a_null_pointer_and_allow_negative(launch):
    @cuda.jit
    def kernel(ring, nothing):
        t = cuda.threadIdx.x
        ring[t - 1] = nothing[0] if t else 5

    ring = zeros(2)
    args = ring.viewer().allow_negative(), sv.device_ptr(0, 4, "int64")
    assert only_fault(launch, kernel, (1, 2), *args).kind == "null-pointer"
    assert ring.to_host().tolist() == [0, 5]


@pytest.mark.compiled
def test_linked_code():
    source = cuda.CUSource(
        'extern "C" __device__ int twice(int* out, int x) { *out = 2 * x; return 0; }'
    )
    twice = cuda.declare_device("twice", "int32(int32)")

    @cuda.jit(link=[source])
    def kernel(out):
        out[cuda.grid(1)] = twice(21)

    out = zeros(1)
    sv.checked(kernel)[1, 2](out)
    assert only_fault(sv.synchronize).index == (1,)
    assert out.to_host()[0] == 42


@njit
def _element(values, k):
    return values[k]


class _Operations:
    element = staticmethod(_element)


_PRIMES = np.array([2, 3, 5])
_NAMESPACE = types.SimpleNamespace(element=_element)


@cuda.jit(device=True)
def _by_default(k, values=_PRIMES, read=_element):
    return read(values, k)


@cuda.jit(device=True)
def _by_class(k):
    return _Operations.element(_PRIMES, k)


@cuda.jit(device=True)
def _by_namespace(k):
    return _NAMESPACE.element(_PRIMES, k)


@pytest.mark.parametrize("prime", [_by_default, _by_class, _by_namespace], ids=lambda f: f.__name__)
def test_a_helper_is_checked_however_it_is_reached(launch, prime):
    @cuda.jit
    def kernel(out):
        out[cuda.grid(1)] = prime(cuda.grid(1))

    out = np.zeros(4, "int64")
    fault = only_fault(launch, sv.checked(kernel), (1, 4), out)
    assert (fault.function, fault.index, out.tolist()) == ("_element", (3,), [2, 3, 5, 0])


def test_a_helper_with_a_tuple_of_constants_wraps_as_machine_integers_do(launch):
    constants = (6364136223846793005, 1442695040888963407)

    @njit
    def mixed(state):
        return (state * constants[0] + constants[1]) // 2**40

    @cuda.jit
    def kernel(out):
        out[cuda.grid(1)] = mixed(cuda.grid(1))

    out = np.zeros(4, "int64")
    launch(sv.checked(kernel), (1, 4), out)
    assert out.tolist() == ((np.arange(4) * constants[0] + constants[1]) // 2**40).tolist()


def test_booleans_add_up_and_unsigned_numbers_invert_as_compiled(launch):
    @cuda.jit
    def kernel(alive, heights, pixels, words, out):
        out[0] = alive[0] + alive[1] + alive[2]
        out[1] = (heights[0] > 0) + (2 * heights[1] > 0) + (heights[2] - 1 >= heights[0])
        out[2] = 1 if ~(alive[0] & alive[1]) else 7
        out[3] = ~pixels[0]
        out[4] = ~words[0] >> 28

    out, inputs = np.zeros(5, "i8"), (np.array([200], "u1"), np.array([3], "u4"))
    launch(sv.checked(kernel), (1, 1), np.ones(3, bool), np.arange(1.0, 4), *inputs, out)
    assert out.tolist() == [3, 3, 7, 55, 15]
