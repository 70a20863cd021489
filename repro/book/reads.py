"""Note every file that a notebook's kernel reads, so that a build can tell when to run it again."""

from __future__ import annotations

import functools
import io
import json
import os
import sys
from pathlib import Path
from typing import Any, TextIO

from repro.core.files import PUBLISHED, cache_folder, folder_from_environment
from repro.core.reads import FILE_EVENTS, accessed_file, is_a_librarys

Stamp = list[int] | None  # a file's modification time and size; None if it does not exist


def stamp(path: str | Path) -> Stamp:
    try:
        status = os.stat(path)  # noqa: PTH116 (making a Path takes longer than the call)
    except OSError:
        return None
    return [status.st_mtime_ns, status.st_size]


class _Watch:
    """An audit hook that logs each file that the process reads or writes.

    Libraries' own files are left out, because their versions identify them.
    """

    def __init__(self) -> None:
        self.lines: TextIO = io.StringIO()  # until a kernel names its log
        self.is_on = True
        self._seen: set[tuple[str, bool]] = set()
        self._own_folders = (cache_folder(), *map(os.environ.get, ("REPRO_STORE", "REPRO_DATA")))
        store = folder_from_environment("REPRO_STORE", "store").absolute()
        self._of_records = (f"{PUBLISHED}{os.sep}", f"{store}{os.sep}")  # thousands on each page
        for name in [name for name in sys.modules if name.partition(".")[0] == "repro"]:
            self._note(str(sys.modules[name].__file__), False)  # loaded before the hook was

        def hear(event: str, arguments: tuple[Any, ...]) -> None:
            if event in FILE_EVENTS and self.is_on and (access := accessed_file(event, arguments)):
                self._note(*access)

        sys.addaudithook(hear)

    def _note(self, path: str, writes: bool) -> None:
        is_a_record = path.startswith(self._of_records)
        path = path if is_a_record else str(Path(path).absolute())
        if (path, writes) in self._seen:
            return
        self._seen.add((path, writes))
        if (is_a_record or not is_a_librarys(path, self._own_folders)) and not os.path.isdir(path):  # noqa: PTH112
            self.lines.write(json.dumps([path, writes, stamp(path)]) + "\n")


watch_reads = functools.cache(_Watch)


def note_reads(log: str) -> None:
    """Make the calling kernel log its files, starting with those of the process that forked it."""
    watch = watch_reads()
    watch.lines.seek(0)
    earlier = watch.lines.read()
    watch.lines = Path(log).open("w", buffering=1, encoding="utf-8")  # noqa: SIM115
    watch.lines.write(earlier)
    watch.is_on = True


def noted_reads(log: Path) -> dict[str, Stamp]:
    """The stamp of each logged file: as first read, or as now if the notebook wrote the file."""
    notes = [json.loads(line) for line in log.read_text(encoding="utf-8").splitlines()]
    written = {path for path, writes, _ in notes if writes}
    read = {path: then for path, writes, then in notes if not writes}
    return read | {path: stamp(path) for path in read.keys() & written}
