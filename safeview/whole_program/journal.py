"""Each process writes what it finds to a folder at once, so that no crash can lose it."""

import json
import mmap
import os
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Event = dict[str, Any]


class Writer:
    """A file of events, one JSON object a line, and beside it a count of launches."""

    def __init__(self, folder: str) -> None:
        self._lock = threading.Lock()
        self._events, name = tempfile.mkstemp(".events", dir=folder)
        with open(Path(name).with_suffix(".launches"), "w+b", buffering=0) as counter:
            counter.write(bytes(8))
            # Mapped, since a launch cannot afford a system call.
            self._launches = memoryview(mmap.mmap(counter.fileno(), 8)).cast("q")

    def write(self, event: Event) -> None:
        os.write(self._events, json.dumps(event).encode() + b"\n")

    def count_launch(self) -> None:
        with self._lock:
            self._launches[0] += 1


class Reader:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._offsets: dict[Path, int] = {}

    def new_events(self) -> Iterator[Event]:
        for file in self._folder.rglob("*.events"):
            offset = self._offsets.get(file, 0)
            if file.stat().st_size == offset:
                continue
            with file.open("rb") as stream:
                stream.seek(offset)
                # The last line may still be being written.
                *lines, _ = stream.read().split(b"\n")
            self._offsets[file] = offset + sum(len(line) + 1 for line in lines)
            yield from map(json.loads, lines)

    def launches(self) -> int:
        counters = self._folder.rglob("*.launches")
        return sum(sum(memoryview(file.read_bytes()).cast("q")) for file in counters)
