"""Lets Triton launch on the virtual GPU, without PyTorch."""

import ctypes
import os
import sys
import tempfile

from cuda.bindings import driver as api

from safeview.devices.placement import current_gpu
from safeview.devices.selection import uses_virtual_gpu
from safeview.devices.virtual.driver import elf


def install(module):
    assert uses_virtual_gpu()
    # Triton links its launchers with a file of this name. The virtual driver is the one loaded.
    folder = os.environ["TRITON_LIBCUDA_PATH"] = tempfile.mkdtemp()
    with open(os.path.join(folder, "libcuda.so.1"), "wb") as file:
        file.write(elf.library("libcuda.so.1", {}))
    ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)

    def load_binary(name, cubin, shared, device):
        current_gpu()
        ptx = sys._getframe(1).f_locals["self"].asm["ptx"]  # The virtual GPU runs no cubin.
        loaded = api.cuModuleLoadData(ptx.encode() + b"\0")[1]
        return int(loaded), int(api.cuModuleGetFunction(loaded, name.encode())[1]), 32, 0, 1024

    def start(driver):
        driver.utils, driver.launcher_cls = module.CudaUtils(), module.CudaLauncher
        driver.utils.load_binary = load_binary
        driver.utils.get_device_properties = lambda device: {"max_shared_mem": 232448}
        driver.utils.unload_module = lambda loaded: None

    for name, value in [
        ("current_device", 0),
        ("current_stream", 0),
        ("device_capability", (9, 0)),
    ]:
        setattr(module.CudaDriver, f"get_{name}", lambda *args, value=value: value)
    module.CudaDriver.__init__ = start
    module.CudaDriver.is_active = staticmethod(lambda: True)
    module.CudaDriver.get_benchmarker = lambda driver: _run_once


def _run_once(launch, quantiles):
    launch()
    return [1.0] * len(quantiles)
