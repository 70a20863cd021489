"""Execute one notebook through papermill, with errors that name the cell."""

from __future__ import annotations

import os
import re
import signal
import sys
import threading
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError

from repro.errors import RunError
from repro.runs.provenance import now
from repro.study import BUILD_STARTED


def kernel_environment() -> dict[str, str]:
    """Folders made absolute, since a notebook runs in its own, and the time the build started."""
    names = ("REPRO_DATA", "REPRO_STORE", "REPRO_DISTILBERT", "XDG_CACHE_HOME")
    folders = {
        n: str(Path(os.environ[n]).expanduser().absolute()) for n in names if os.environ.get(n)
    }
    return {**os.environ, **folders, BUILD_STARTED: now()}


def _is_injected(cell: Any) -> bool:
    return "injected-parameters" in cell.metadata.get("tags", [])


def _own_cell_number(executed: Path, count: int) -> int:
    """The kernel's count, less the cell that papermill added, which the source does not have."""
    injected = filter(_is_injected, nbformat.read(executed, as_version=4).cells)
    return count - sum(0 < (cell.execution_count or 0) < count for cell in injected)


def execute_notebook(
    source: Path, target: Path, parameters: dict[str, Any], environment: dict[str, str]
) -> None:
    """Cells have no time limit, and their progress shows on standard error."""
    interrupted = threading.Event()

    class Kernel(AsyncKernelManager):
        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            await super().start_kernel(**options | {"env": environment, "cwd": str(source.parent)})

    def stop_on_interrupt(**_: Any) -> None:
        # nbclient's own handler kills the kernel, and reports that as the kernel's fault.
        handler = signal.getsignal(signal.SIGINT)

        def remember(number: int, frame: Any) -> None:
            interrupted.set()
            if callable(handler):
                handler(number, frame)

        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, remember)

    try:
        papermill.execute_notebook(
            str(source),
            str(target),
            parameters,
            kernel_name="python3",
            progress_bar=False,
            request_save_on_cell_execute=False,
            stderr_file=sys.stderr,
            kernel_manager_class=Kernel,
            on_notebook_start=stop_on_interrupt,
            extra_arguments=["--IPKernelApp.log_level=CRITICAL"],
        )
    except Exception as error:
        if interrupted.is_set():
            raise KeyboardInterrupt from None
        if isinstance(error, papermill.PapermillExecutionError):
            traceback = re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(error.traceback))
            cause = f"in code cell {_own_cell_number(target, error.exec_count)}:\n{traceback}"
        elif isinstance(error, DeadKernelError):
            cause = "when its kernel died, perhaps for lack of memory."
        else:
            raise
        raise RunError(f"{source.name} failed {cause}\nThe previous book is unchanged.") from error
    if interrupted.is_set():
        raise KeyboardInterrupt
    notebook = nbformat.read(target, as_version=4)
    for cell in notebook.cells:  # each page states its study in words instead
        if _is_injected(cell):
            cell.metadata.tags.append("remove-cell")
    nbformat.write(notebook, target)
