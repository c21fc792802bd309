"""Judges each test by the faults in its part of the run, and by its marker `safeview`."""

import inspect
from collections.abc import Generator, Sequence
from typing import Any

import pytest

import safeview

from ..checks import registry
from ..core.errors import KernelError, OutOfBoundsError
from ..core.faults import Fault
from ..core.settings import require_one_of
from ..runtime import ledger, observer
from . import session
from .member import NEEDS_GPU, Member, join_run, needs_cupy
from .options import load_options

_Wrapper = Generator[None, Any, Any]


def _marker(
    checks: str | Sequence[str] | None = None,
    *,
    negative: str | None = None,
    expect: str | Sequence[str] | bool | None = None,
) -> None:
    """The arguments that the marker takes."""


class CheckedTests:
    """Without `--safeview`, a marked test has a run of its own."""

    def __init__(self, config: pytest.Config) -> None:
        self._folder, self._judges_all = (
            config.rootpath,
            config.pluginmanager.has_plugin("safeview-run"),
        )
        # A test answers for the faults of this process and its children, and no others.
        self._part = self._common = self._join() if isinstance(observer.current, Member) else None
        self._is_judged, self._refusal = False, ""
        # The kinds that the test expects; and its faults so far, and in its current phase.
        self._expected: Sequence[str] = ()
        self._has_met, self._recent = False, list[Fault]()

    def pytest_collection_finish(self) -> None:
        # A fault at import is no test's, and fails the run as a whole.
        if self._common:
            ledger.collect()
            self._common.catch_up()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> _Wrapper:
        given: dict[str, Any] = {}
        markers = list(item.iter_markers("safeview"))
        self._is_judged, self._refusal = self._judges_all or bool(markers), ""
        self._expected, self._has_met = (), False
        variables, earlier = session.environment(), observer.current
        try:
            for marker in reversed(markers):
                given |= inspect.signature(_marker).bind(*marker.args, **marker.kwargs).arguments
            self._expected = _kinds(given.pop("expect", None))
            if markers:
                self._part = self._begin_part(given)
        except (RuntimeError, TypeError, ValueError) as error:
            self._refusal = f"safeview: bad marker: {error}"
        try:
            return (yield)
        finally:
            if markers:
                session.restore(variables)
                observer.use(earlier)
                self._part = self._common
                if self._common:
                    self._common.catch_up()

    def _begin_part(self, given: dict[str, Any]) -> session.Session:
        options = load_options([self._folder], session.outer_options(), **given)
        if not isinstance(observer.current, Member):
            session.start(options, "none")
        return self._join(options)

    @staticmethod
    def _join(options: Any = None) -> session.Session:
        part, member = session.branch(options), observer.current
        join_run(member.after_new_fault if isinstance(member, Member) else None)
        return part

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> _Wrapper:
        __tracebackhide__ = True
        yield from self._judge(item)
        if self._refusal:
            pytest.fail(self._refusal, pytrace=False)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> _Wrapper:
        __tracebackhide__ = True
        yield from self._judge(item)
        if self._expected and not self._has_met:
            kinds = "a fault" if self._expected is registry.KINDS else " or ".join(self._expected)
            pytest.fail(f"safeview: the test expects {kinds}, but had none", pytrace=False)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> _Wrapper:
        __tracebackhide__ = True
        yield from self._judge(item)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> _Wrapper:
        report = yield
        if report.skipped and hasattr(report, "wasxfail"):
            _excuse(self._recent)
        return report

    def _judge(self, item: pytest.Item) -> _Wrapper:
        """Fails a test for a child process's faults, and for errors that its code swallowed.

        It runs outside the plugin's own wrappers, which wait for the device first.
        """
        __tracebackhide__ = True
        try:
            yield
        except BaseException as failure:
            error = self._new_error()
            if isinstance(failure, KernelError):
                if self._expected and not error and self._are_expected(failure.faults):
                    return
            elif error and not isinstance(failure, KeyboardInterrupt | pytest.xfail.Exception):
                raise error from failure
            if needs_cupy(failure):
                pytest.fail(NEEDS_GPU, pytrace=False)
            raise
        if (error := self._new_error()) and not _was_caught_on_purpose(item, error):
            raise error

    def _new_error(self) -> KernelError | None:
        """For the faults since the last phase that the test does not expect."""
        if self._part is None:
            return None
        news = self._part.catch_up()
        expected = [each for each in news.groups.faults() if self._are_expected([each])]
        self._has_met |= bool(expected)
        _excuse(expected)
        self._recent = [each for each in news.errors if each not in expected]
        return ledger.error_for(self._recent, news.losses) if self._is_judged else None

    def _are_expected(self, faults: list[Fault]) -> bool:
        return all(each.kind in self._expected for each in faults)


def _kinds(expect: Any) -> Sequence[str]:
    if isinstance(expect, bool | None):
        return registry.KINDS if expect else ()
    kinds = [expect] if isinstance(expect, str) else list(expect)
    for kind in kinds:
        require_one_of(kind, registry.KINDS, "kind")
    return kinds


def _excuse(faults: list[Fault]) -> None:
    if isinstance(observer.current, Member):
        observer.current.excuse(faults)


def _was_caught_on_purpose(item: pytest.Item, error: KernelError) -> bool:
    """A test module that imports safeview may catch its errors, as with `pytest.raises`."""
    names, member = vars(getattr(item, "module", None) or object).values(), observer.current
    is_aware = any(v is safeview or v is KernelError or v is OutOfBoundsError for v in names)
    if is_meant := is_aware and isinstance(member, Member) and member.has_raised(error.faults):
        _excuse(error.faults)
    return is_meant
