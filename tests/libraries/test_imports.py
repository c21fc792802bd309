import importlib.util
import sys

import pytest

from safeview.libraries.imports import after_import, before_import


def test_many_callbacks_do_not_multiply_the_search_for_a_missing_module(monkeypatch):
    asked = []

    class Last:
        def find_spec(self, name, path=None, target=None):
            asked.append(name)

    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path, Last()])
    for _ in range(5):
        after_import("not_installed", pytest.fail)
    assert importlib.util.find_spec("not_installed") is None
    assert len(asked) == 2


def test_callbacks_run_in_order_and_again_only_if_they_fail(tmp_path, monkeypatch):
    (tmp_path / "awaited.py").write_text("ready = True")
    monkeypatch.syspath_prepend(tmp_path)
    calls = []

    def note(name):
        calls.append((name, hasattr(sys.modules["awaited"], "ready")))
        if len(calls) == 3:
            raise ValueError

    after_import("awaited", lambda: note("first"))
    after_import("awaited", lambda: note("second"))
    before_import("awaited", lambda: note("before"))
    with pytest.raises(ValueError):
        importlib.import_module("awaited")
    importlib.import_module("awaited")
    assert calls == [("before", False), ("first", True), ("second", True), ("second", True)]
