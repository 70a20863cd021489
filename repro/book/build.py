"""papermill executes the notebooks into a staging folder, and jupyter-book compiles that."""

from __future__ import annotations

import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock

from repro.book.notebook import execute_notebook, kernel_environment
from repro.book.sources import copy_parts, pages, read_notebook, read_yaml
from repro.errors import InputError, RunError
from repro.progress import warn
from repro.study import DEFAULT_PROFILE, Study

# Verdicts read the records alone, and other chapters' verdicts need the runs of Table 1.
RUN_FIRST, RUN_LAST = ("quickstart", "table1"), ("performance", "overview")


def build_book(folder: Path, parameters: dict[str, Any], repository: str | None = None) -> Path:
    """Returns `_build/html`, which is replaced only once the new book is whole."""
    folder = folder.absolute()
    listed = pages(folder)
    config = _staged_config(read_yaml(folder / "_config.yml"), repository)
    Study(**parameters).requests()  # a bad parameter fails here, before any notebook runs
    notebooks = [page for page in listed if page.suffix == ".ipynb"]
    notebooks.sort(key=lambda page: (page.stem in RUN_LAST) - (page.stem in RUN_FIRST))
    for page in notebooks:
        _check_parameters_cell(folder / page)
    given = {name: value for name, value in parameters.items() if value is not None}
    parameters = {"profile": DEFAULT_PROFILE, **given}  # one profile for every page
    if Path(parameters["profile"]).suffix:  # notebooks run in their own folder
        parameters["profile"] = str(Path(parameters["profile"]).expanduser().absolute())

    build = folder / "_build"
    staging, html, previous = build / "staging", build / "html", build / "previous"
    build.mkdir(exist_ok=True)
    with FileLock(build / "lock"):
        shutil.rmtree(staging, ignore_errors=True)
        assets = {"book"} if (folder / "book").is_dir() else set()
        copy_parts(
            folder, sorted({"_toc.yml", *assets, *(page.parts[0] for page in listed)}), staging
        )
        (staging / "_config.yml").write_text(yaml.safe_dump(config), encoding="utf-8")
        environment = kernel_environment()
        for number, page in enumerate(notebooks, 1):
            warn(f"Notebook {number} of {len(notebooks)}: {page}")
            execute_notebook(folder / page, staging / page, parameters, environment)
        warn("Compiling the book.")
        _compile(staging)
        shutil.rmtree(previous, ignore_errors=True)
        if html.exists():
            html.replace(previous)
        (staging / "_build" / "html").replace(html)
        shutil.rmtree(previous, ignore_errors=True)
    return html


def _staged_config(config: dict[str, Any], repository: str | None) -> dict[str, Any]:
    config["execute"] = {"execute_notebooks": "off"}
    if repository:
        if not re.fullmatch(r"https://github\.com/[\w.-]+/[\w.-]+/?", repository):
            raise InputError("--repository must look like https://github.com/OWNER/NAME.")
        config["repository"] = {"branch": "main", **config.get("repository", {}), "url": repository}
    if config.get("repository", {}).get("url"):
        config["launch_buttons"] = {"colab_url": "https://colab.research.google.com"}
        config["html"] = {**config.get("html", {}), "use_repository_button": True}
    return config


def _check_parameters_cell(path: Path) -> None:
    cells = read_notebook(path).cells
    count = sum("parameters" in cell.metadata.get("tags", []) for cell in cells)
    if count != 1:
        raise InputError(
            f"{path} has {count} cells tagged `parameters`, and needs exactly one: without it, "
            "the notebook's own values would silently replace yours."
        )


def _compile(staging: Path) -> None:
    command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()", "build"]
    options = ["--warningiserror", "--nitpick", "--keep-going", "--quiet"]
    done = subprocess.run([*command, str(staging), *options], capture_output=True)
    if done.returncode:
        log = staging / "jupyter-book.log"
        log.write_bytes(done.stdout + done.stderr)
        lines = log.read_text(encoding="utf-8", errors="replace").splitlines()
        problems = [line for line in lines if re.search("WARNING|ERROR|Error", line)]
        raise RunError("\n".join([f"jupyter-book failed; {log} has its output.", *problems[:30]]))
