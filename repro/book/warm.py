"""Kernels that start with torch and matplotlib loaded, which is most of what a page costs."""

from __future__ import annotations

import contextlib
import json
import subprocess
import sys
import threading
from typing import Any

import psutil
from jupyter_client.provisioning.local_provisioner import LocalProvisioner


class _Forked(psutil.Process):  # type: ignore[misc]
    """A forked kernel's process, with as much of `Popen`'s interface as a provisioner uses."""

    stdin = stdout = stderr = None

    def poll(self) -> int | None:
        return None if self.is_running() else 0

    def send_signal(self, signal: int) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            super().send_signal(signal)


class ForkServer:
    """A process that forks kernels with torch loaded. That is safe on Linux only."""

    def __init__(self, environment: dict[str, str]) -> None:
        # With -P in place of this, IPython would not let a page import the modules beside it.
        start = "import sys; del sys.path[0]; from repro.book.fork_server import serve; serve()"
        command = [sys.executable, "-c", start]
        pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process: Any = subprocess.Popen(command, env=environment, text=True, **pipes)
        self._lock, self._has_loaded = threading.Lock(), False

    def is_ready(self) -> bool:
        """Wait until the server has loaded, and say whether it is running."""
        with self._lock:
            self._has_loaded = self._has_loaded or self._process.stdout.readline() == "ready\n"
            return self._has_loaded and self._process.poll() is None

    def fork(self, folder: str, arguments: list[str]) -> int:
        with self._lock:
            print(json.dumps([folder, arguments]), file=self._process.stdin, flush=True)
            return int(self._process.stdout.readline())

    def close(self) -> None:
        with self._process:
            self._process.kill()

    def provisioner(self, manager: Any) -> LocalProvisioner:
        server = self

        class Provisioner(LocalProvisioner):
            async def launch_kernel(self, cmd: list[str], **options: Any) -> Any:
                self.pid = self.pgid = server.fork(options["cwd"], cmd[cmd.index("-f") :])
                self.process = _Forked(self.pid)
                return self.connection_info

        return Provisioner(kernel_spec=manager.kernel_spec, parent=manager)
