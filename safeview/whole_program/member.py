"""One process's part in a whole-program run: it routes launches, hooks waits and writes down."""

import contextlib
import functools
import importlib
import json
import os
import sys
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, replace
from types import TracebackType

from ..checks import registry
from ..core import wording
from ..core.errors import KernelError
from ..core.faults import PACKAGE_FOLDER, Fault, Groups, Losses, Order, Unchecked
from ..core.settings import (
    RUN_VARIABLE,
    TEST_VARIABLE,
    checks_enabled,
    requested_backend,
    uses_simulator,
)
from ..core.suppressions import Suppression, covering
from ..libraries import mlir_imports, other_kernels, other_waits, patching
from ..libraries.compilers import COMPILERS, Compiler
from ..libraries.imports import after_import
from ..libraries.patch_kinds import Job
from ..report import text
from ..runtime import ledger, observer, shutdown
from . import debugger
from .journal import Event, Journal, Writer
from .options import Options

WATCH_SECONDS = 0.1
# Each save writes the whole report, which would take minutes for thousands of faults.
MOST_SAVES = 100
NEEDS_GPU = (
    "safeview: this program uses CuPy, which needs a GPU. Without one, only a RawKernel can run: "
    "launch safeview.checked(kernel) on NumPy arrays."
)
_TURNED_OFF = "the whole kernel (its process has SAFEVIEW=off)"

_has_hooks = _is_watching = False


class Member(observer.Observer):
    """`prints` says which faults to print when they are found: all, unraised or none."""

    checks_every_kernel = True

    def __init__(
        self,
        journal: Journal | None,
        branch: str,
        options: Options,
        prints: str,
        after_new_fault: Callable[[], None] | None,
    ) -> None:
        self.options = options
        self._selects = functools.cache(options.selects)
        self.negative, self.checks = options.negative, registry.parse(options.checks)
        self.prints_errors = prints == "all"
        self.suppressions = options.suppressions
        self._journal, self._branch, self._prints = journal, branch, prints
        self.begin_process(after_new_fault)
        self._groups = Groups()
        self._printed: Counter[str] = Counter()
        self._told: set[object] = set()

    def begin_process(self, after_new_fault: Callable[[], None] | None = None) -> None:
        """Runs at the start, and again after a fork: each process counts its own launches."""
        self._writer = self._journal and Writer(self._journal, self._branch)
        # Only in the process that owns the run.
        self.after_new_fault = after_new_fault

    def selects(self, module: str | None, kernel: str) -> bool:
        return self._selects(module, kernel)

    def launched(self) -> None:
        if self._writer and checks_enabled():
            self._writer.count_launch()
        if ledger.devices and not _is_watching:
            _watch_devices()

    def checked(
        self, kernel: observer.Key, sites: set[observer.Key], proved: set[observer.Key]
    ) -> None:
        if not checks_enabled():  # The program has set the variable, for itself or for a child.
            file, line, name = kernel
            self.unchecked(Unchecked(_TURNED_OFF, file, line, str(name), str(name)))
        elif self._is_news((kernel, frozenset(sites), frozenset(proved))):
            self._write({"kernel": kernel, "sites": list(sites), "guarded": list(sites - proved)})

    def unchecked(self, item: Unchecked) -> None:
        if self._is_news(item):
            self._write({"unchecked": asdict(item)})

    def commented(self, comments: list[Suppression]) -> None:
        for each in filter(self._is_news, comments):
            self._write({"comment": each})

    def withdraw(self, item: Unchecked) -> None:
        self._write({"withdrawn": asdict(item)})

    def aborted(self, item: Unchecked) -> None:
        self.unchecked(item)

    def cut_short(self, reason: str) -> None:
        self._write({"cut_short": reason})

    def ends_with(self, error: BaseException) -> None:
        reason = f"the program ended with an uncaught {type(error).__name__}"
        if isinstance(error, KernelError):
            reason = "the program stopped at a fault; --keep-going lets it run to its end"
        self._write({"uncaught": reason, "process": os.getpid()})

    def raises(self, fault: Fault) -> bool:
        return fault.severity == "error" and not self.options.keep_going

    def never_raised(self, error: KernelError) -> None:
        debugger.open_if_asked(error)

    def found(self, order: Order, fault: Fault) -> bool:
        fault = replace(fault, test=os.environ.get(TEST_VARIABLE))
        is_new = self._groups.add(order, replace(fault, _rerun=None))
        is_error = fault.severity == "error"
        rules = covering(fault, self.suppressions)
        if is_new or is_error or self._is_news((fault.test, fault.kind, fault.file, fault.line)):
            event = {"fault": asdict(fault), "order": order, "suppressed": rules}
            self._write(event, is_repeat=not is_new)
        if rules:
            return False
        if is_new and self.after_new_fault and len(self._groups) <= MOST_SAVES:
            self.after_new_fault()
        is_raised = self.raises(fault)
        # No summary will show what this process finds, so it must say so and fail by itself.
        is_alone = self._journal is None or self._journal.is_over
        prints = "unraised" if is_alone and self._prints == "none" else self._prints
        if is_new and (prints == "all" or (prints == "unraised" and not is_raised)):
            self._print(fault)
        if is_new and is_alone and is_error and not is_raised:
            shutdown.fail_at_exit()
        return is_raised

    def lost(self, losses: Losses) -> bool:
        self._write({"losses": asdict(losses)})
        return not self.options.keep_going

    def has_raised(self, faults: list[Fault]) -> bool:
        return not self.options.keep_going and all(fault in self._groups for fault in faults)

    def excuse(self, faults: list[Fault]) -> None:
        """Withdraws faults that the current test has expected."""
        for fault in faults:
            test = fault.test or os.environ.get(TEST_VARIABLE)
            self._write({"excused": asdict(replace(fault, test=test))})

    def shows_nothing(self) -> None:
        """Tells the summary that it is the first to show the warnings."""
        self._write({"unshown": True})

    def _print(self, fault: Fault) -> None:
        self._printed[fault.severity] += 1
        if self._printed[fault.severity] <= text.FAULTS_SHOWN:
            wording.say(f"{text.describe_with_title(fault, text.paint_for(sys.stderr))}\n")

    def _is_news(self, item: object) -> bool:
        is_news = item not in self._told
        self._told.add(item)
        return is_news

    def _write(self, event: Event, is_repeat: bool = False) -> None:
        if self._writer:
            self._writer.write(event, is_repeat)


def join_run(after_new_fault: Callable[[], None] | None = None) -> None:
    """Joins the run that the environment describes."""
    run = json.loads(os.environ[RUN_VARIABLE])
    journal, options = Journal.open(*run["journal"]), Options(**run["options"])
    observer.use(Member(journal, run["branch"], options, run["prints"], after_new_fault))
    if options.selects("torch._inductor", "triton_"):
        # That launcher of `torch.compile` would go past Triton's, where the checks are.
        os.environ.setdefault("TORCHINDUCTOR_USE_STATIC_CUDA_LAUNCHER", "0")
    if not _has_hooks:
        _install_hooks()
    if observer.current.checks:
        from ..launch import checking  # It imports NumPy, which can wait otherwise.

        checking.start(observer.current.checks)


def needs_cupy(error: BaseException) -> bool:
    """Whether an error in a run without a GPU comes from the lack of CuPy or of a GPU for it."""
    module = error.name if isinstance(error, ImportError) else type(error).__module__
    has_no_gpu = uses_simulator() or requested_backend() == "virtual"
    return (module or "").startswith("cupy") and has_no_gpu


def _install_hooks() -> None:
    global _has_hooks
    if uses_simulator():
        mlir_imports.redirect()
        after_import("numba.cuda", _hook_simulator)
    else:
        for compiler in COMPILERS:
            after_import(compiler.module, functools.partial(_hook_compiler, compiler))
        after_import("cupy", _hook_cupys_uploads)
        other_waits.after_waits(ledger.has_news, ledger.raise_known)
    other_kernels.when_launched(_passed_by)
    for library, title in (("cupy", "CuPy"), ("triton", "Triton")):
        after_import(library, functools.partial(_hook_pointers, library, title))
    patching.install(
        "sys", Job.TRACEBACK, lambda hook: functools.partial(_show_exception, hook.plain)
    )
    _has_hooks = True


def _passed_by(item: Unchecked) -> None:
    observer.current.passed_by(item)


def _hook_simulator() -> None:
    from . import launches

    launches.check_simulator()


def _hook_compiler(compiler: Compiler) -> None:
    from . import launches

    launches.check_compiler(compiler)


def _hook_cupys_uploads() -> None:
    from . import uploads

    uploads.follow("cupy")


def _hook_pointers(library: str, title: str) -> None:
    def intercept() -> None:
        importlib.import_module(f"..launch.pointers.{library}_kernels", __package__).intercept()

    other_kernels.patch_or_list(library, title, intercept, _passed_by)


def _watch_devices() -> None:
    """Finds a GPU's faults even if the program is killed before it next waits."""
    global _is_watching
    _is_watching = True

    def watch() -> None:
        while True:
            time.sleep(WATCH_SECONDS)
            for device in list(ledger.devices):
                # If the context is dead, the program's own next call will say so.
                with contextlib.suppress(Exception):
                    device.watch()

    threading.Thread(target=watch, name="safeview", daemon=True).start()


def _show_exception(
    plain_hook: Callable[..., None], kind: type, error: BaseException, trace: TracebackType
) -> None:
    # At an interactive prompt, the program goes on.
    if isinstance(observer.current, Member) and not hasattr(sys, "ps1"):
        observer.current.ends_with(error)
    if needs_cupy(error):
        print(NEEDS_GPU, file=sys.stderr)
    elif isinstance(error, KernelError) and error.faults and observer.current.prints_errors:
        frames = [
            f for f in traceback.extract_tb(trace) if not f.filename.startswith(PACKAGE_FOLDER)
        ]
        print("Traceback (most recent call last):", file=sys.stderr)
        traceback.print_list(frames)
        first_line = str(error).partition("\n")[0]
        public = next(each for each in kind.__mro__ if each.__module__ == "safeview")
        print(f"safeview.{public.__name__}: {first_line}\n", file=sys.stderr)
    else:
        plain_hook(kind, error, trace)
    if isinstance(error, KernelError):
        debugger.open_if_asked(error)


def _after_fork() -> None:
    global _is_watching
    _is_watching = False
    if isinstance(observer.current, Member):
        observer.current.begin_process()


os.register_at_fork(after_in_child=_after_fork)
