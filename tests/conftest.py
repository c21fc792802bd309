import numpy as np
import pytest

import safeview as sv
from safeview.backends.selection import uses_gpu
from safeview.launch.calls import Call
from support import H100, compile_kernel, ptx_of

pytest_plugins = ["pytester", "safeview.pytest_plugin"]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not uses_gpu():
        pytest.skip("needs a GPU")


class Backend:
    """Makes the arrays that send a `for_each` to one back end."""

    def __init__(self, on_device):
        self.on_device = on_device
        self.is_gpu = on_device and uses_gpu()

    def array(self, data, dtype=None):
        data = np.array(data, dtype)
        return sv.DeviceVector(data) if self.on_device else data

    def zeros(self, shape, dtype="int64"):
        return self.array(np.zeros(shape, dtype))

    def host(self, array):
        return array.get() if self.is_gpu else np.array(array)


@pytest.fixture(params=["host", "device"])
def backend(request, monkeypatch):
    """Without a GPU, device arrays run on the CPU, and the GPU's code is compiled to PTX too."""
    if request.param == "device" and not uses_gpu():
        from safeview.backends.cuda.target import get_target

        build = Call.build

        def build_for_both(call, target, space):
            assert ".entry" in ptx_of(build(call, get_target(H100), space))
            return build(call, target, space)

        monkeypatch.setattr(Call, "build", build_for_both)
    return Backend(request.param == "device")


@pytest.fixture
def launch():
    """Launches a kernel and waits. Without a GPU, compiles it to PTX and skips the rest."""

    def run(kernel, config, *args):
        if not uses_gpu():
            assert ".entry" in ptx_of(compile_kernel(kernel, *args))
            pytest.skip("compiled to PTX; running it needs a GPU")
        kernel[config](*args)
        sv.synchronize()

    return run
