"""Fails the test that leaves a fault unraised. pytest loads this for every project."""

from collections.abc import Generator

import pytest

from .runtime import ledger


def _raise_faults() -> Generator[None, None, None]:
    __tracebackhide__ = True
    try:
        yield
    except BaseException as failure:
        # The fault is the likely cause, and must not be blamed on the next test.
        if isinstance(failure, KeyboardInterrupt) or not (error := ledger.collect()):
            raise
        raise error from failure
    ledger.synchronize()


pytest_runtest_setup = pytest.hookimpl(wrapper=True)(_raise_faults)
pytest_runtest_call = pytest.hookimpl(wrapper=True)(_raise_faults)
pytest_runtest_teardown = pytest.hookimpl(wrapper=True)(_raise_faults)
