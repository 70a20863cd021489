"""Note every file that a notebook's kernel reads, so that a build can tell when to run it again."""

from __future__ import annotations

import json
import os
import sys
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from repro.core.files import PACKAGE, cache_folder

Stamp = list[int] | None  # of a file that does not exist


def stamp(path: str | Path) -> Stamp:
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return [status.st_mtime_ns, status.st_size]


def _under(*folders: object) -> tuple[str, ...]:
    return tuple(f"{Path(str(folder)).absolute()}{os.sep}" for folder in folders if folder)


def note_reads(log: str) -> None:
    """Called in the kernel. Libraries' own files are left out: their versions stand for them."""
    variables = ("REPRO_STORE", "REPRO_DATA")
    ours = _under(PACKAGE, Path.cwd(), cache_folder(), *map(os.environ.get, variables))
    theirs = _under(sys.prefix, sys.base_prefix, "/proc", "/sys", "/dev", "/usr", "/etc")
    theirs += (f"{Path.home()}{os.sep}.", *_under(cache_folder().parent))
    lines, seen = Path(log).open("w", buffering=1, encoding="utf-8"), set()  # noqa: SIM115

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in ("open", "os.rename") or isinstance(arguments[0], int):
            return
        writes = event == "os.rename" or bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
        path = str(Path(os.fsdecode(arguments[event == "os.rename"])).absolute())
        if "__pycache__" in path:
            if writes or not path.endswith(".pyc"):
                return
            path = source_from_cache(path)
        is_library = "site-packages" in path and not path.startswith(ours[0])
        matters = not is_library and (path.startswith(ours) or not path.startswith(theirs))
        if matters and (path, writes) not in seen and not Path(path).is_dir():
            seen.add((path, writes))
            lines.write(json.dumps([path, writes, stamp(path)]) + "\n")

    sys.addaudithook(note)
    for module in ("repro", "repro.core.files", "repro.core.errors"):  # loaded before the hook was
        note("open", (sys.modules[module].__file__, "r", os.O_RDONLY))


def noted_reads(log: Path) -> dict[str, Stamp]:
    """Each file as it was when first read; or as it is now, if the notebook wrote it itself."""
    notes = [json.loads(line) for line in log.read_text(encoding="utf-8").splitlines()]
    written = {path for path, writes, _ in notes if writes}
    read = {path: then for path, writes, then in notes if not writes}
    return read | {path: stamp(path) for path in read.keys() & written}
