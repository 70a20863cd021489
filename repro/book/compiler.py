"""Run jupyter-book on the staging folder, in a process that loads while the notebooks start."""

from __future__ import annotations

import re
import shutil
import subprocess
import sys
from pathlib import Path

from repro.core.errors import RunError

# The process is short, so it need not search Sphinx's large trees for garbage.
_SCRIPT = """
import gc, sys
gc.disable()
import jupyter_book.sphinx, myst_nb.sphinx_ext, sphinx_book_theme, sphinxcontrib.bibtex
from jupyter_book.cli.main import main
if sys.stdin.readline():
    main()
"""
_OPTIONS = ("--warningiserror", "--nitpick", "--keep-going", "--quiet")


class Compiler:
    """A jupyter-book process that waits until `compile` is called."""

    def __init__(self, staging: Path) -> None:
        command = [sys.executable, "-c", _SCRIPT, "build", str(staging), *_OPTIONS]
        pipe, self.staging = subprocess.PIPE, staging
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT)

    def close(self) -> None:
        with self._process:
            self._process.kill()

    def compile(self) -> None:
        # Sphinx warns only when it reads a page, so after a failure it must read them all again.
        whole = self.staging / "_build" / "whole"
        if not whole.exists():
            shutil.rmtree(whole.parent, ignore_errors=True)
        whole.unlink(missing_ok=True)
        output = self._process.communicate(b"start\n")[0]
        if not self._process.returncode:
            whole.touch()
            return
        log = self.staging.with_name("jupyter-book.log")
        log.write_bytes(output)
        lines = output.decode(errors="replace").splitlines()
        problems = [line for line in lines if re.search("WARNING|ERROR|Error", line)]
        raise RunError("\n".join([f"jupyter-book failed; {log} has its output.", *problems[:30]]))
