"""`%load_ext safeview`."""

import argparse
import shlex
from typing import Any

from .core.wording import say
from .runtime import ledger
from .whole_program import enable
from .whole_program.arguments import add_options


def load_ipython_extension(shell: Any) -> None:
    """Checks every kernel from now on, and adds the magic `%safeview`."""

    def show_faults(result: object) -> None:
        # It does not wait, since a kernel may be meant to outlast its cell.
        if error := ledger.collect(waits=False):
            shell.showtraceback((type(error), error, error.__traceback__), tb_offset=0)

    enable.enable()
    shell.register_magic_function(_magic, magic_name="safeview")
    shell.events.register("post_run_cell", show_faults)
    shell.meta.safeview_callback = show_faults


def unload_ipython_extension(shell: Any) -> None:
    shell.events.unregister("post_run_cell", shell.meta.pop("safeview_callback"))
    enable.disable()


def _magic(line: str) -> object:
    """`%safeview` shows the summary so far. With options of `safeview run`, it starts a new run."""
    parser = argparse.ArgumentParser("%safeview", allow_abbrev=False)
    add_options(parser.add_argument, "--")
    try:
        options = vars(parser.parse_args(shlex.split(line)))
    except SystemExit:  # It has printed the help, or what is wrong.
        return None
    if not line.strip():
        if enable.current() is None:
            say("safeview has no run of its own; `%safeview --checks bounds` starts one")
        return enable.current()
    try:
        enable.enable(**options)
    except ValueError as error:
        from IPython.core.error import UsageError  # IPython shows it without a traceback.

        raise UsageError(str(error)) from None
    return None
