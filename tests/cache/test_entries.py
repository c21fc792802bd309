"""Keys, the form of entries, and the folder that holds them."""

import collections
import os
import resource
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import ROOT, run_python

from safeview.abi.sites import Declaration, Site, SiteTable
from safeview.cache import codec, folder
from safeview.cache.folder import Folder
from safeview.cache.keys import Uncacheable, key_of
from safeview.core.faults import Place
from safeview.interfaces.build import Build

NAME = key_of("name")


def test_values_that_only_compare_equal_have_different_keys():
    values = [0, False, 0.0, -0.0, 0j, "0", b"0", None, (), [], (0,), ((0,),), ("a", "b"), ("a,b",)]
    assert len(set(map(key_of, values))) == len(values)


@pytest.mark.parametrize("value", [object(), len, collections.namedtuple("Pair", "a b")(1, 2)])
def test_an_unknown_object_has_no_key_and_no_entry(value):
    for function in (key_of, codec.encode):
        with pytest.raises(Uncacheable):
            function([value])


def test_a_build_comes_back_as_it_was():
    place = Place("called from", "/données/a b\udcff.py", 3, "f")
    site = Site("access", "a.py", 7, (4, None), "f", (place,), declaration=Declaration(place, True))
    table = SiteTable("kernel", "a.py", 1, [site], limits=((1 << 80, -1),))
    table.sharing.number(site)
    table.sharing.barriers.add("block")
    table.sharing.written = frozenset({1, 2})
    build, extra = codec.decode(codec.encode((Build(b"\n\0\xff", "f", table, (), 2), b"more")))
    assert (build.code, build.words, extra) == (b"\n\0\xff", 2, b"more")
    assert vars(build.table) == vars(table)
    assert type(build.table.sites[0].declaration) is Declaration


@pytest.mark.parametrize("name", ["pathlib:Path", "safeview.cache.folder:Folder"])
def test_an_entry_can_name_only_safeviews_records(name):
    with pytest.raises(ValueError, match="not one of safeview's records"):
        codec.decode(f'["{name}", "x"]\n'.encode())


def test_any_damage_is_a_miss(tmp_path):
    cache = Folder(tmp_path)
    cache.write(NAME, ("text", b"code"))
    (file,) = tmp_path.glob("*/*")
    whole = file.read_bytes()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            file.write_bytes(damaged)
            assert cache.read(NAME) is None
    file.with_stem(f"{NAME}-other").write_bytes(whole)
    assert cache.read(f"{NAME}-other") is None
    file.write_bytes(whole)
    assert cache.read(NAME) == ("text", b"code")


def test_a_full_disk_keeps_the_old_entry_and_no_part_of_the_new(tmp_path):
    cache = Folder(tmp_path)
    cache.write(NAME, "old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        cache.write(NAME, bytes(100_000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (cache.read(NAME), len(cache.sizes())) == ("old", 1)


def test_a_read_only_disk_is_still_read(tmp_path, monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError(30, "Read-only file system")

    cache = Folder(tmp_path)
    cache.write(NAME, "old")
    # Permissions would not stop root.
    for name in ("open", "mkdir", "replace", "unlink", "utime"):
        monkeypatch.setattr(os, name, refuse)
    cache.write(NAME, "new")
    assert cache.read(NAME) == "old"


def test_the_size_is_bounded_and_only_unused_entries_go(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "MOST_BYTES", 16 * 3500)
    cache, names = Folder(tmp_path), [f"a{number:039x}" for number in range(4)]
    (tmp_path / "a").mkdir()
    (users := tmp_path / "a" / "thesis.tex").write_bytes(bytes(9000))
    for age, name in enumerate(names[:3]):
        cache.write(name, bytes(1000))
        os.utime(tmp_path / "a" / f"{name}.safeview", (age, age))
    cache.read(names[0])
    cache.write(names[3], bytes(1000))
    assert cache.names("a") == [names[0], names[2], names[3]]
    for number in range(200):
        cache.write(key_of(number), bytes(number * 20))
        assert sum(cache.sizes()) <= folder.MOST_BYTES
    assert users.exists()


def test_a_reader_never_sees_half_an_entry(tmp_path):
    def churn(byte):
        for _ in range(100):
            Folder(tmp_path).write(NAME, bytes([byte]) * 100_000)
            assert len(set(Folder(tmp_path).read(NAME))) == 1

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(churn, range(4)))


def test_the_key_follows_safeviews_own_source(tmp_path):
    def key(before=""):
        source = f"from safeview.cache import versions\n{before}\nprint(versions.of_safeview())"
        return run_python("-c", source, cwd=tmp_path)

    shutil.copytree(ROOT / "safeview", tmp_path / "safeview")
    first = key().stdout
    assert first and key().stdout == first
    edit = "import time; time.sleep(0.05); open('safeview/abi/bounds.py', 'a').write('#')"
    assert "has changed since this process began" in key(edit).stderr
    assert key().stdout not in ("", first)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "/home/zoë/.cache/safeview"),
        ({"XDG_CACHE_HOME": "/fast disk"}, "/fast disk/safeview"),
        ({"XDG_CACHE_HOME": "/fast", "SAFEVIEW_CACHE_DIR": "~/kept"}, "/home/zoë/kept"),
        ({"SAFEVIEW_CACHE_DIR": "/kept", "SAFEVIEW_CACHE": "OFF"}, "None"),
    ],
)
def test_where_the_cache_is(settings, expected):
    unset = dict.fromkeys(["SAFEVIEW_CACHE", "SAFEVIEW_CACHE_DIR", "XDG_CACHE_HOME"], "")
    source = "from safeview.core.settings import cache_folder; print(cache_folder())"
    assert run_python("-c", source, HOME="/home/zoë", **unset | settings).stdout == f"{expected}\n"


def test_a_bad_setting_stops_a_run_before_it_starts(tmp_path):
    (tmp_path / "program.py").write_text("print('ran')")
    result = run_python("-m", "safeview", "run", "program.py", cwd=tmp_path, SAFEVIEW_CACHE="no")
    assert (result.returncode, result.stdout) == (2, "")
    assert "SAFEVIEW_CACHE must be one of on, off, not 'no'" in result.stderr


def test_the_doctor_shows_the_folder_and_its_size(tmp_path):
    Folder(tmp_path).write(NAME, bytes(3 << 19))
    source = "from safeview import doctor; print(doctor._cache())"
    result = run_python("-c", source, SAFEVIEW_CACHE="on", SAFEVIEW_CACHE_DIR=str(tmp_path))
    assert result.stdout == f"{tmp_path}: 1.5 of 512 MiB, in 1 file\n"
