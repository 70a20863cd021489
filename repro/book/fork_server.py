"""A process that loads what most pages need, once, and forks a kernel for each request."""

import atexit
import contextlib
import gc
import json
import os
import signal
import sys
from importlib import import_module

from repro.book.reads import watch_reads
from repro.core.files import PUBLISHED
from repro.training.cpu import keep_freed_memory

SLOW = (
    *("ipykernel.kernelapp", "ipykernel.debugger", "IPython.core.completerlib", "pandas"),
    *("matplotlib.style", "matplotlib.figure", "matplotlib.backends.backend_agg"),
    *("scipy.optimize", "scipy.special", "torch", "torch._dynamo"),  # optimisers import the last
)
COMMON = ("repro.report.findings", "repro.report.facts", "repro.report.figures.canvas")


def load() -> None:
    """Import the libraries and the package, and parse the published records."""
    for name in SLOW:
        import_module(name)
    # Read before the watch begins, since a page depends only on the records that it opens itself.
    records = [path.read_bytes() for path in PUBLISHED.glob("runs/*/record.json")]
    watch = watch_reads()
    for name in COMMON:
        import_module(name)
    import_module("repro.runs.record").parse_ahead(records)
    watch.is_on = False  # while a kernel starts, and reads its own temporary files


def become_kernel(folder: str, arguments: list[str]) -> None:
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # the server's own output carries its answers
    os.chdir(folder)
    sys.argv = ["ipykernel_launcher", *arguments]
    import_module("ipykernel.kernelapp").launch_new_instance()


def serve() -> None:
    with contextlib.suppress(KeyboardInterrupt, BrokenPipeError):
        _serve()


def _serve() -> None:
    os.environ["JPY_PARENT_PID"] = str(os.getpid())  # a kernel ends when this process does
    os.environ["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"  # as a kernel sets it, to silence a warning
    os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    atexit.register(os._exit, 0)  # it runs last, and spares a kernel the taking apart of torch
    gc.disable()  # what is loaded now is kept, so a search for garbage is wasted
    load()
    keep_freed_memory()
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # no zombies
    print("ready", flush=True)
    for line in sys.stdin:
        if not (child := os.fork()):
            return become_kernel(*json.loads(line))
        print(child, flush=True)
