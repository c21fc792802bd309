"""What a kernel's object code refers to outside itself."""

import re
from typing import Any

from numba.core.compiler_lock import global_compiler_lock

from .....cache.keys import Uncacheable

# The libraries of safeview's own functions that kernels call without linking them in, by symbol.
KEPT_APART: dict[str, Any] = {}
# Code that calls these holds Python objects or pickles, or needs Numba's allocator to be started.
_OF_THIS_PROCESS = re.compile(r"_?Py|NRT_|nrt_|numba_(unpickle|gil_|do_raise)|\.numba\.")


def needs_of(kernel: Any) -> tuple[tuple[bytes, ...], tuple[str, ...]]:
    """The object code of the functions that are kept apart, and the symbols that remain."""
    libraries, symbols = [kernel], set()
    with global_compiler_lock:
        for library in libraries:
            if library.has_dynamic_globals:
                raise Uncacheable("its code holds an address")
            module = library._final_module
            for symbol in (*module.functions, *module.global_variables):
                if not symbol.is_declaration or symbol.name.startswith("llvm."):
                    continue
                if _OF_THIS_PROCESS.match(symbol.name):
                    raise Uncacheable("its code calls Python, as `print` does")
                if symbol.name not in KEPT_APART:
                    symbols.add(symbol.name)
                elif KEPT_APART[symbol.name] not in libraries:
                    libraries.append(KEPT_APART[symbol.name])
    return tuple(each._get_compiled_object() for each in libraries[1:]), tuple(sorted(symbols))
