"""What needs GPUs that the tests cannot have: two of them, or one without memory pools."""

import contextlib
import ctypes
import threading
from types import SimpleNamespace

import pytest

from safeview.abi.sites import SiteTable
from safeview.core.problems import NotLaunched
from safeview.devices.cuda import driver, kernel
from safeview.devices.cuda.driver import Result
from safeview.devices.cuda.flights import Flights
from safeview.devices.cuda.scratch import Scratch
from safeview.interfaces.build import Build, Compiled, Linker
from safeview.runtime import ledger, observer

SUCCESS = Result.CUDA_SUCCESS
BUILD = Build(b"64", "kernel", SiteTable("kernel", "", 0), (), 0, sizes=(1,))


class Relinking(Linker):
    def relink(self, max_registers):
        return b"%d" % max_registers


@pytest.fixture
def code_is_its_registers(monkeypatch):
    """A kernel's code, and then its function, is the number of registers that it takes."""

    def load(code):
        return SimpleNamespace(get_kernel=lambda name: SimpleNamespace(handle=code))

    monkeypatch.setattr(kernel, "ObjectCode", SimpleNamespace(from_cubin=load))
    monkeypatch.setattr(driver, "function_of", lambda handle: handle)
    monkeypatch.setattr(driver, "attribute_of", lambda function, name: function)
    monkeypatch.setattr(driver, "device_attribute", lambda name: 32768)
    monkeypatch.setattr(driver, "allow_shared_bytes", lambda function, size: False)
    monkeypatch.setattr(driver, "beside_captures", contextlib.nullcontext)


@pytest.mark.parametrize("most_registers", [64, 32])
def test_two_gpus_keep_their_own_arguments(code_is_its_registers, monkeypatch, most_registers):
    compiled, both_are_launching = Compiled(BUILD, Relinking()), threading.Barrier(2, timeout=60)
    seen = {}

    def launch(function, shape, pointers, is_cooperative):
        both_are_launching.wait()
        if function > most_registers:
            return Result.CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES
        seen[shape[0]] = ctypes.string_at(ctypes.c_void_p.from_address(pointers).value, 8)
        return SUCCESS

    monkeypatch.setattr(driver, "launch", launch)
    threads = [
        threading.Thread(
            target=kernel.CudaKernel(compiled).start,
            args=((n, 1, 1, 1024, 1, 1, 0, 0), b"to GPU %d" % n),
        )
        for n in (1, 2)
    ]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert seen == {1: b"to GPU 1", 2: b"to GPU 2"}


@pytest.mark.parametrize(("linker", "tried"), [(Relinking(), [64, 32]), (Linker(), [64])])
def test_a_launch_that_never_fits_is_refused(code_is_its_registers, monkeypatch, linker, tried):
    functions, refusal = [], Result.CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES
    monkeypatch.setattr(
        driver, "launch", lambda function, *_: functions.append(function) or refusal
    )
    with pytest.raises(NotLaunched, match=refusal.name):
        kernel.CudaKernel(Compiled(BUILD, linker)).start((1, 1, 1, 1024, 1, 1, 0, 0), bytes(8))
    assert functions == tried


@pytest.fixture
def calls_without_pools(monkeypatch):
    calls = []

    def answer(name, *outcome):
        monkeypatch.setattr(driver.api, name, lambda *args: calls.append(name) or outcome)

    answer("cuMemAllocAsync", Result.CUDA_ERROR_NOT_SUPPORTED, None)
    answer("cuMemAlloc", SUCCESS, 4096)
    for name in ("cuStreamSynchronize", "cuMemFree"):
        answer(name, SUCCESS)
    monkeypatch.setattr(driver, "beside_captures", contextlib.nullcontext)
    return calls


def test_scratch_memory_on_a_gpu_without_pools(calls_without_pools):
    scratch = Scratch(64, 0)
    assert (scratch.address, calls_without_pools[1:]) == (4096, ["cuMemAlloc"])
    scratch.free()
    assert calls_without_pools[2:] == ["cuStreamSynchronize", "cuMemFree"]


def test_no_shadow_while_such_a_gpu_captures_a_graph(calls_without_pools, monkeypatch):
    monkeypatch.setattr(driver, "is_capturing", lambda stream: True)
    assert (Scratch.zeroed(64, 7), calls_without_pools) == (None, ["cuMemAllocAsync"])


def test_the_pool_is_not_asked_for_more_than_is_free(calls_without_pools, monkeypatch):
    monkeypatch.setattr(driver, "room_for_pool", lambda: 2**30)
    assert (Scratch.zeroed(2**30 + 1, 0), calls_without_pools) == (None, [])


@pytest.mark.parametrize("result", [Result.CUDA_ERROR_ILLEGAL_ADDRESS, Result.CUDA_ERROR_UNKNOWN])
def test_only_a_crash_is_passed_over_at_the_end(monkeypatch, result):
    failing, reasons = object.__new__(Flights), []
    failing.context_id = 1
    failing._context, failing._flag, failing._log = None, [0, 0], SimpleNamespace(tickets={})
    monkeypatch.setattr(ledger, "devices", [failing])
    monkeypatch.setattr(observer.current, "cut_short", reasons.append)
    monkeypatch.setattr(driver.api, "cuCtxGetId", lambda context: (SUCCESS, 1))
    monkeypatch.setattr(driver.api, "cuCtxPushCurrent", lambda context: (result,))
    is_crash = result == Result.CUDA_ERROR_ILLEGAL_ADDRESS
    with contextlib.nullcontext() if is_crash else pytest.raises(driver.error_class()):
        ledger.wait_at_end()
    assert reasons == [f"a kernel crashed its CUDA context with {result.name}"] * is_crash
    monkeypatch.undo()  # Before the plugin waits for the devices.
