"""Tell which files a user's code reads, from the events that Python reports to an audit hook."""

from __future__ import annotations

import contextlib
import functools
import linecache
import os
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any

from repro.core.files import PACKAGE, cache_folder

Listener = Callable[[str, bool], None]  # gets a path as it was given, and whether it is written

FILE_EVENTS = frozenset({"open", "os.rename"})

_listeners: list[Listener] = []


def accessed_file(event: str, arguments: tuple[Any, ...]) -> tuple[str, bool] | None:
    """The path that an audit event opens or renames to, and whether the event writes it.

    A module's cached bytecode stands for its source.
    """
    if event not in FILE_EVENTS or isinstance(arguments[0], int):
        return None
    writes = event == "os.rename" or bool(arguments[2] & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC))
    path = os.fsdecode(arguments[event == "os.rename"])
    if "__pycache__" not in path:
        return path, writes
    return None if writes or not path.endswith(".pyc") else (source_from_cache(path), False)


def _under(*folders: object) -> tuple[str, ...]:
    return tuple(f"{Path(str(folder)).absolute()}{os.sep}" for folder in folders if folder)


@functools.cache
def _library_folders() -> tuple[str, ...]:
    paths = sysconfig.get_paths()
    python = paths["stdlib"], *site.getsitepackages(), site.getusersitepackages()
    return _under(*python, "/proc", "/sys", "/dev")


def is_a_librarys(path: str | Path, own_folders: tuple[object, ...] = ()) -> bool:
    """Whether a file belongs to Python, the system, or a library and its caches.

    Files in the working folder, in `own_folders` and in this package count as nobody's library.
    """
    path = f"{Path(path).absolute()}{os.sep}"
    if path.startswith(_under(PACKAGE)):
        return False
    if path.startswith(_library_folders()) or "site-packages" in path:
        return True
    system = _under(sys.prefix, sys.base_prefix, "/usr", "/etc", cache_folder().parent)
    containing = [
        folder for folder in (*system, f"{Path.home()}{os.sep}.") if path.startswith(folder)
    ]
    own = [folder for folder in _under(Path.cwd(), *own_folders) if path.startswith(folder)]
    return max(map(len, containing), default=0) > max(map(len, own), default=0)


@functools.cache
def is_users_code(file: str) -> bool:
    """Whether code compiled under this file name belongs to neither a library nor this package."""
    if file.startswith("<"):
        return not file.startswith(("<frozen", "<string"))
    return not (file.startswith(_under(PACKAGE)) or is_a_librarys(file))


def library_search_path() -> list[str]:
    """The folders of `sys.path` that do not hold the user's code."""
    return [folder for folder in sys.path if folder and not is_users_code(folder + os.sep)]


def _is_asked_by_the_user(frame: FrameType | None, is_listing: bool) -> bool:
    """Whether the user's code is nearer to a call than this package is. Libraries are passed over.

    Python's import system lists folders on everyone's behalf, and `linecache` reads the sources of
    a traceback, so neither counts. A thread with only libraries on its stack is a user's pool.
    """
    while frame:
        file = frame.f_code.co_filename
        if file == linecache.__file__ or (is_listing and file.startswith("<frozen importlib")):
            return False
        if is_users_code(file):
            return True
        if file.startswith(str(PACKAGE)) and frame.f_code.co_name != "import_afresh":
            return False
        frame = frame.f_back
    return True


@functools.cache
def _install_hook() -> None:
    """Install the audit hook, only once, since Python cannot remove one."""

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if not _listeners:
            return
        is_listing = event in ("os.listdir", "os.scandir") and not isinstance(arguments[0], int)
        access = accessed_file(event, arguments)
        if is_listing:
            access = os.fsdecode(arguments[0] or "."), False
        if access and _is_asked_by_the_user(sys._getframe(1), is_listing):
            _tell_listeners(*access)

    sys.addaudithook(hear)


@contextlib.contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Call `listener` for each file or folder that the user's code opens in this block."""
    _install_hook()
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def note_read(path: Path) -> None:
    """Report a file that this package reads because the user's code asked it to."""
    _tell_listeners(str(path), False)


def _tell_listeners(path: str, writes: bool) -> None:
    for listener in _listeners:
        listener(path, writes)
