"""Redraws report.svg, the README's picture, from a run of the tutorial's first program."""

import io
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import CONSOLE_SVG_FORMAT, Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

DOCS = Path(__file__).parent
# The picture should load nothing from other sites.
WITHOUT_WEB_FONTS = re.sub(r"@font-face \{\{.*?\}\}", "", CONSOLE_SVG_FORMAT, flags=re.DOTALL)


def first_report() -> str:
    program = (DOCS / "tutorial.md").read_text("utf-8").split("```python\n")[1].partition("```")[0]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "meter.py").write_text(program, "utf-8")
        command = [sys.executable, "-m", "safeview", "run", "meter.py"]
        environment = os.environ | {"FORCE_COLOR": "1"}
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    start = done.stderr.rfind("\n", 0, done.stderr.index("safeview: error")) + 1
    return done.stderr[start:].partition("\n\n")[0]


if __name__ == "__main__":
    console = Console(record=True, width=84, file=io.StringIO())
    console.print(Text.from_ansi(f"$ safeview run meter.py\n{first_report()}"))
    picture = console.export_svg(title="", theme=MONOKAI, code_format=WITHOUT_WEB_FONTS)
    (DOCS / "report.svg").write_text(picture, "utf-8")
