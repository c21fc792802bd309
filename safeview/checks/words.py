"""Where the words of each optional check are, among those of all checks that are on."""

from ..core.settings import Checks
from ..interfaces.check import Check
from . import registry


class CheckWords:
    # The first launch word is common to all checks. It holds the bytes of a block's shared memory.
    SHARED_BYTES = 0

    def __init__(self, asked: Checks) -> None:
        self.checks = checks = registry.chosen(asked)
        self._launch = [(check.name, word) for check in checks for word in check.launch_words]
        self._thread = [(check.name, word) for check in checks for word in check.thread_words]
        self.launch_words = 1 + len(self._launch) if checks else 0
        self.thread_words = len(self._thread)
        self.memory_words = sum(check.memory_words for check in checks)
        # Shared and local arrays can only start with one pattern.
        self.fill = next((check.fill for check in checks if check.fill is not None), None)

    def visiting(self, is_private: bool) -> list[Check]:
        """The checks that look at an access, given whether it is proved not to race."""
        return [check for check in self.checks if not (is_private and check.skips_private)]

    def launch_word(self, check: Check, name: str) -> int:
        return 1 + self._launch.index((check.name, name))

    def thread_word(self, check: Check, name: str) -> int:
        return self._thread.index((check.name, name))

    def memory_of(self, check: Check) -> int:
        """The offset from the thread's report, which comes after the memory of all checks."""
        return -sum(each.memory_words for each in self.checks[self.checks.index(check) :])
