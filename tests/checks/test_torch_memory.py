"""`init` and `freed` on PyTorch's tensors. Without a GPU, those on the CPU stand in for them."""

import textwrap

import pytest
from freed_programs import assert_finds_the_marked, run
from support import fields, run_script

pytestmark = pytest.mark.compiled
pytest.importorskip("torch")

ON_THE_CPU = """
import contextlib, copy, ctypes, pickle, types
import torch
from safeview.checks.freed import blocks, torch_memory
from safeview.checks.init import allocators, tensors

filled = []
allocators._poison_new = lambda device_of, memory: filled.append(memory.shape[0])
sv.enable(checks="init,freed")

def fills(function):
    filled.clear()
    function()
    return filled

assert fills(lambda: torch.empty(3)) == []
tensors._is_on_gpu = torch_memory._is_on_gpu = lambda tensor: tensor.device.type == "cpu"
torch.cuda.is_available, torch.cuda.device = lambda: False, contextlib.nullcontext
torch.cuda.current_stream = lambda number: types.SimpleNamespace(cuda_stream=0)
x = torch.ones(4)
"""


def run_on_the_cpu(folder, source):
    result = run_script(folder, ON_THE_CPU + textwrap.dedent(source))
    assert result.returncode == 0, result.stderr


def test_which_tensors_are_filled_and_that_pytorch_works_as_ever(tmp_path):
    source = """
        assert fills(lambda: torch.empty(2, 3, requires_grad=True)) == [24]
        assert fills(lambda: torch.empty_like(x, dtype=torch.bfloat16)) == [8]
        assert fills(lambda: torch.empty_strided((2, 2), (4, 1), dtype=torch.float8_e5m2)) == [6]
        assert fills(lambda: (x.new_empty(5), x.new_empty_strided((2,), (1,)))) == [20, 8]
        with torch.device("cpu"):
            assert fills(lambda: torch.empty(1)) == [4]

        assert fills(lambda: torch.empty(4, out=x)) == []
        assert fills(lambda: torch.nn.Linear(2, 2)(x[:2])) == []
        assert fills(lambda: torch.empty(2, 2, layout=torch.sparse_coo)) == []
        assert fills(lambda: torch.vmap(lambda row: torch.empty_like(row))(x)) == []
        with torch.device("meta"):
            assert torch.empty(1).is_meta and torch.nn.Linear(1, 1).weight.is_meta
        with torch._subclasses.FakeTensorMode():
            assert fills(lambda: torch.empty(1)) == []

        class Zeroing(torch.Tensor):
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                assert func is torch.empty_like
                return torch.zeros(1)
        assert fills(lambda: torch.empty_like(x.as_subclass(Zeroing))) == []
        assert pickle.loads(pickle.dumps(torch.empty)) is copy.deepcopy(torch.empty) is torch.empty

        def twice(x):
            out = torch.empty_like(x).copy_(x) + torch.empty(4).fill_(1)
            return out * x.new_empty(4).fill_(2)
        assert torch.jit.script(twice)(x).tolist() == [4] * 4
        assert torch.jit.trace(twice, x)(x).tolist() == [4] * 4
        assert torch.fx.symbolic_trace(twice)(x).tolist() == [4] * 4
        assert torch.compile(twice, backend="aot_eager", fullgraph=True)(x).tolist() == [4] * 4
        assert torch.export.export(torch.fx.symbolic_trace(twice), (x,)).module()(x)[0] == 4
        assert fills(lambda: torch.empty(1)) == [4]
    """
    run_on_the_cpu(tmp_path, source)


def test_which_storages_are_held(tmp_path):
    source = """
        owner = torch.full((100,), 7, dtype=torch.uint8)
        address, view = owner.data_ptr(), owner[50:]
        del owner
        assert blocks.find(address) is None
        del view
        block = blocks.find(address)
        assert (block.size, block.first[1] + 3) == (100, block.freed[1])
        others = [torch.zeros(100, dtype=torch.uint8) for _ in range(20)]
        assert address not in [each.data_ptr() for each in others]
        assert ctypes.string_at(address, 100) == bytes([7] * 100)

        host = np.zeros(8)
        assert blocks.find(torch.from_numpy(host).data_ptr()) is None
        assert blocks.find(torch.Tensor.data_ptr(torch.ones(8))) is None

        weak = torch.multiprocessing.reductions.StorageWeakRef(others[0].untyped_storage())
        del others
        assert not weak.expired()
        torch.compile(lambda x: x + 1, backend="eager")(x)
        assert weak.expired() and not blocks.unreleased() and "data_ptr" not in vars(torch.Tensor)
    """
    run_on_the_cpu(tmp_path, source)


ON_A_GPU = """
import cupy as cp, safeview as sv, torch
from numba import cuda

@cuda.jit
def copy(source, out):
    out[0] = source[0]

raw = cp.RawKernel('extern "C" __global__ void raw(float* p, float* out) { *out = *p; }', "raw")
out = cp.zeros(1, "f4")
"""


@pytest.mark.gpu
def test_new_tensors_are_unwritten(tmp_path):
    source = """
        x = torch.ones(8, device="cuda")
        for label, tensor in [
            ("ones", x),
            ("filled", torch.empty(8, device="cuda").fill_(1)),
            ("empty", torch.empty(8, device="cuda")),
            ("like", torch.empty_like(x)),
            ("new", x.new_empty(8)),
        ]:
            with sv.KernelLabel(label):
                copy[1, 1](tensor, out)
        torch.empty(3, dtype=torch.bfloat16, device="cuda", requires_grad=True)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            y = torch.empty_like(x).copy_(x)
        graph.replay()
        assert y.sum().item() == 8
        print("done")
    """
    result = run(tmp_path, ON_A_GPU, source, checks="init")
    assert fields(result, "label") == [("empty",), ("like",), ("new",)]


@pytest.mark.gpu
def test_the_address_of_a_dropped_tensor(tmp_path):
    source = """
        before = torch.cuda.memory_allocated()
        address = torch.ones(64, device="cuda").data_ptr()  # ALLOCATED a, FREED a
        new = torch.zeros(64, device="cuda")
        raw((1,), (1,), (new.data_ptr(), out))
        raw((1,), (1,), (address, out))  # FAULT a
        interface = torch.ones(64, device="cuda").__cuda_array_interface__  # ALLOCATED b, FREED b
        copy[1, 1](cuda.from_cuda_array_interface(interface), out)  # FAULT b
        out.get()
        del new
        assert torch.cuda.memory_allocated() == before
        for _ in range(10):
            copy[1, 1](torch.ones(64, device="cuda"), out)
        print("done")
    """
    assert_finds_the_marked(run(tmp_path, ON_A_GPU, source))
