"""Asks the CUDA driver for a GPU. As a script, it prints the answer as JSON."""

import ctypes
import json


def find_gpus() -> tuple[list[str], int]:
    """Their names, and the driver's CUDA version, as in 13000. This starts no context."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return [], 0
    count, version, names = ctypes.c_int(), ctypes.c_int(), []
    driver.cuDriverGetVersion(ctypes.byref(version))
    if driver.cuInit(0) == 0:
        driver.cuDeviceGetCount(ctypes.byref(count))
    for ordinal in range(count.value):
        name = ctypes.create_string_buffer(256)
        driver.cuDeviceGetName(name, len(name), ordinal)
        names.append(name.value.decode())
    return names, version.value


if __name__ == "__main__":
    print(json.dumps(find_gpus()))
