"""What a launch tells a whole-program run, and asks of it. Outside one, the defaults hold."""

import warnings
from collections.abc import Iterator

from ..abi.sites import SiteTable
from ..checks import registry
from ..core.errors import KernelError
from ..core.faults import Fault, Losses, Order, Unchecked
from ..core.settings import NO_CHECKS, Checks
from ..core.suppressions import Suppression, comments_on, covering

# A file, a line, and a name or columns.
Key = tuple[str, int, object]


class Observer:
    # Whether launches are checked even if they have no viewer and do not go through `checked`.
    checks_every_kernel = False
    # The setting `negative`, if the user chose one for all launches.
    negative: str | None = None
    # The optional checks that all launches get.
    checks: Checks = NO_CHECKS
    suppressions: tuple[Suppression, ...] = ()
    # Whether faults are printed when they are found, and so need not be again at exit.
    prints_errors = False

    def selects(self, module: str | None, kernel: str) -> bool:
        """Whether the settings leave a kernel to be checked."""
        return True

    def launched(self) -> None:
        pass

    def checked(self, kernel: Key, sites: set[Key], proved: set[Key]) -> None:
        pass

    def unchecked(self, item: Unchecked) -> None:
        message = f"in {item.kernel!r}, safeview cannot check {item.note}"
        warnings.warn_explicit(message, RuntimeWarning, item.file, item.line)

    def passed_by(self, item: Unchecked) -> None:
        """Lists a kernel that nobody has asked to check, if all are to be."""
        if self.checks_every_kernel:
            self.unchecked(item)

    def commented(self, comments: list[Suppression]) -> None:
        """Is told of the `safeview: ignore` comments in a checked kernel."""

    def withdraw(self, item: Unchecked) -> None:
        """Takes something off the list of what was not checked."""

    def aborted(self, item: Unchecked) -> None:
        """Notes a launch that did not run to its end. No warning is needed: the launch raises."""

    def cut_short(self, reason: str) -> None:
        """Says that a part of the program never ran, and so was not checked."""

    def suppresses(self, fault: Fault) -> bool:
        return bool(covering(fault, self.suppressions))

    def raises(self, fault: Fault) -> bool:
        return fault.severity == "error"

    def never_raised(self, error: KernelError) -> None:
        """Gets the faults that are left when the program has ended."""

    def found(self, order: Order, fault: Fault) -> bool:
        """Whether to raise it, or to issue it as a Python warning."""
        if (is_suppressed := self.suppresses(fault)) and fault.threads:
            message = f"results are incomplete: an ignored {fault.kind} has stopped threads"
            warnings.warn_explicit(message, RuntimeWarning, fault.file, fault.line)
        return not is_suppressed

    def lost(self, losses: Losses) -> bool:
        """Whether to raise for them."""
        return True


current = Observer()


def use(observer: Observer) -> None:
    global current
    current = observer


def announce(table: SiteTable, checks: Checks) -> None:
    """Says what is checked in a kernel, and what is not."""
    sites = {site.place for site in (*table.sites, *table.proved) if site.access}
    proved = {site.place for site in table.proved} - {site.place for site in table.guarded}
    current.checked((table.file, table.line, table.kernel), sites, proved)
    of_checks = (item for check in registry.chosen(checks) for item in check.unchecked(table))
    for item in dict.fromkeys([*table.unchecked, *of_checks]):
        current.unchecked(item)
    current.commented(list(_comments_in(table, checks)))


def _comments_in(table: SiteTable, checks: Checks) -> Iterator[Suppression]:
    """The ignore comments in a kernel and its helpers, but not those for a check that is off."""
    lines = {(table.file, table.kernel): [table.line]}
    for site in (*table.sites, *table.proved):
        lines.setdefault((site.file, site.function), []).append(site.line)
    for (file, _), numbers in lines.items():
        for each in comments_on(file, range(min(numbers), max(numbers) + 1)):
            if registry.reporting([each.kind or ""]) <= checks | current.checks:
                yield each
