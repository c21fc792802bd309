"""Python runs this at the start of each process under `safeview run`, through PYTHONPATH.

It must leave no trace on the import path, and import nothing that a script's own modules could
be named like. Another installation of Python may run it too, and is left alone.
"""

import os
import sys

_HERE = os.path.dirname(__file__)
_PACKAGE = os.path.dirname(os.path.dirname(_HERE))
_NEED_SAFEVIEW = os.environ.get("SAFEVIEW_RUN_PACKAGES", "").split()


class _Starter:
    """Imports safeview, which joins the run, just before the first library that needs it."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name == "safeview":
            import importlib.util

            # The copy that started the run, which may only have been in its working directory.
            return importlib.util.spec_from_file_location(name, _PACKAGE + "/__init__.py")
        if name in _NEED_SAFEVIEW and "safeview" not in sys.modules:
            import importlib.util

            __import__("safeview")
            # This search would miss the finders that safeview has just put in front.
            return importlib.util.find_spec(name)
        return None


def _start() -> None:
    sys.path[:] = [entry for entry in sys.path if entry != _HERE]
    if os.environ.get("SAFEVIEW_RUN_PREFIX") == sys.prefix:
        sys.meta_path.insert(0, _Starter())  # type: ignore[arg-type]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


_start()
