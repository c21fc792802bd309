"""Fails the test that leaves a fault unraised, and adds `--safeview` and the marker `safeview`.

pytest loads this for every project, so it must stay light.
"""

import os
from collections.abc import Generator

import pytest

from .core.settings import RUN_VARIABLE, TEST_VARIABLE
from .devices import offer
from .runtime import ledger
from .whole_program.arguments import add_options

_TESTS = "safeview-tests"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("safeview")
    group.addoption("--safeview", action="store_true", help="check every GPU kernel")
    add_options(group.addoption, "--safeview-")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # A conftest may import Numba, and then it is too late to choose the simulator. A worker of
    # pytest-xdist cannot be told apart yet, but has joined its controller's run.
    if RUN_VARIABLE not in os.environ:
        _start(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    marker = "safeview(checks=None, negative=None, expect=None)"
    config.addinivalue_line("markers", f"{marker}: check this test's kernels, or expect a fault")
    _start(config, config.option)


def pytest_collection_finish() -> None:
    # A test module may have imported the compiler first, and safeview after it.
    offer.to_imported_compilers()


def _start(config: pytest.Config, arguments: object) -> None:
    given = {k: v for k, v in vars(arguments).items() if k.startswith("safeview") and v}
    if given and not config.pluginmanager.has_plugin("safeview-run"):
        from .whole_program.pytest_run import PytestRun

        config.pluginmanager.register(PytestRun(config, given), "safeview-run")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    """Faults are stamped with the test, in its child processes too."""
    if RUN_VARIABLE not in os.environ and not item.get_closest_marker("safeview"):
        return (yield)
    os.environ[TEST_VARIABLE] = item.nodeid
    try:
        return (yield)
    finally:
        os.environ.pop(TEST_VARIABLE, None)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    is_marked = any(item.get_closest_marker("safeview") for item in items)
    if (is_marked or RUN_VARIABLE in os.environ) and not config.pluginmanager.has_plugin(_TESTS):
        from .whole_program.pytest_tests import CheckedTests

        config.pluginmanager.register(CheckedTests(config), _TESTS)


def _raise_faults() -> Generator[None, None, None]:
    __tracebackhide__ = True
    try:
        yield
    except BaseException as failure:
        # The fault is the likely cause, and must not be blamed on the next test.
        if isinstance(failure, KeyboardInterrupt) or not (error := ledger.collect()):
            raise
        if isinstance(failure, pytest.xfail.Exception):
            raise
        raise error from failure
    ledger.synchronize()


pytest_runtest_setup = pytest.hookimpl(wrapper=True)(_raise_faults)
pytest_runtest_call = pytest.hookimpl(wrapper=True)(_raise_faults)
pytest_runtest_teardown = pytest.hookimpl(wrapper=True)(_raise_faults)
