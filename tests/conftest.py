import os

# Tests must compile, and leave the user's cache alone. Importing the compiler already reads this.
os.environ["SAFEVIEW_CACHE"] = "off"
# Their faults are meant, and must not become annotations.
os.environ.pop("GITHUB_ACTIONS", None)
os.environ.pop("FORCE_COLOR", None)

import numpy as np
import pytest
from compiler import IS_MLIR

import safeview as sv
from safeview.core.settings import uses_simulator
from safeview.devices.placement import current_gpu
from safeview.devices.selection import uses_gpu, uses_virtual_gpu
from safeview.launch import builds, path

pytest_plugins = ["pytester", "safeview.pytest_plugin"]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not uses_gpu():
        pytest.skip("needs a real GPU")
    if item.get_closest_marker("virtual") and not uses_virtual_gpu():
        pytest.skip("needs the virtual GPU")
    if item.get_closest_marker("compiled") and uses_simulator():
        pytest.skip("needs a compiler, or its speed")
    on_host = hasattr(item, "callspec") and item.callspec.params.get("backend") == "host"
    if (lacks := item.get_closest_marker("not_in_mlir")) and IS_MLIR and not on_host:
        pytest.skip(f"numba-cuda-mlir has no {lacks.args[0]}")


class Backend:
    """Makes the arrays that send a `for_each` to one back end."""

    def __init__(self, on_device):
        self.on_device = on_device
        self.is_gpu = on_device and not uses_simulator()

    def array(self, data, dtype=None):
        data = np.array(data, dtype)
        return sv.DeviceVector(data) if self.on_device else data

    def zeros(self, shape, dtype="int64"):
        return self.array(np.zeros(shape, dtype))

    def host(self, array):
        return array.get() if self.on_device and uses_gpu() else np.array(array)


@pytest.fixture(params=["host", "device"])
def backend(request):
    return Backend(request.param == "device")


@pytest.fixture(autouse=True)
def send_for_each_to_the_virtual_gpu(monkeypatch):
    """Without a GPU, users' run on the CPU. Here the code that a GPU would get must run too."""
    if uses_virtual_gpu():
        place = path.place

        def place_as_with_a_gpu(values):
            device = place(values)
            is_on_device = all(memory.on_device for _, memory in values.named_arrays)
            return current_gpu() if is_on_device else device

        monkeypatch.setattr(path, "place", place_as_with_a_gpu)


@pytest.fixture
def launch():
    """Launches a kernel and waits."""

    def run(kernel, config, *args):
        kernel[config](*args)
        sv.synchronize()

    return run


@pytest.fixture
def made(monkeypatch):
    """The builds that are compiled."""
    found, plain = [], builds._compile

    def note(*args):
        found.append((compiled := plain(*args)).build)
        return compiled

    monkeypatch.setattr(builds, "_compile", note)
    return found
