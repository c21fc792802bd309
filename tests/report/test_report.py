"""The text that people read."""

import numpy as np
import pytest
from support import run_python

import safeview as sv


def test_users_text_cannot_break_a_line_or_drive_the_terminal():
    view = sv.viewer(np.zeros(0)).name("größe\n\x1b[2J")
    with pytest.raises(sv.KernelError) as caught, sv.KernelLabel("{0} %s\r"):
        sv.for_each(1, lambda i: view[i])
    first, second, *_ = str(caught.value).splitlines()
    assert first == r"read from 'größe\n\x1b[2J' at index 0, but its shape is (0,)"
    assert second == r"  in '{0} %s\r', i=0; 1 thread faulted"
    (fault,) = caught.value.faults
    assert (fault.array, fault.label) == ("größe\n\x1b[2J", "{0} %s\r")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "latin-1"])
def test_a_file_as_people_save_it(tmp_path, encoding):
    lines = [
        f"# coding: {encoding.removesuffix('-sig')}",
        "import safeview as sv",
        "données = sv.DeviceVector(1)",
        "def étape(i):",
        "\tdonnées[i] = 1",
        "sv.for_each(2, étape)",
    ]
    script = tmp_path / "mes données" / "été 1.py"
    script.parent.mkdir()
    script.write_bytes("\r\n".join(lines).encode(encoding))
    report = run_python(script, cwd=tmp_path).stderr.partition("OutOfBoundsError: ")[2].splitlines()
    assert report[0] == "write to 'données' at index 1, but its shape is (1,)"
    assert report[2:] == [
        '  File "mes données/été 1.py", line 5, in étape',
        "    données[i] = 1",
        "    ^^^^^^^^^^",
        "  launched at mes données/été 1.py:6",
        "  Index 1 is 1 past the end: the valid ones are 0 to 0.",
        "  The index came from i = 1",
        "  The for_each has a count of 2, but 'données' has a length of 1",
    ]
