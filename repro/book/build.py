"""papermill executes the notebooks into a staging folder, and jupyter-book compiles that."""

from __future__ import annotations

import re
import shutil
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock

from repro.book.compiler import Compiler
from repro.book.executed import Notebooks
from repro.book.pairing import update_notebooks
from repro.book.repository import LINKS_ASSIGNMENTS, SETTING, repository_of
from repro.book.sources import CHAPTERS, files_in, pages, read_notebook, read_yaml
from repro.core.errors import InputError
from repro.core.files import write_atomically
from repro.core.progress import warn
from repro.runs.study import Study


def build_book(
    folder: Path,
    parameters: dict[str, Any],
    repository: str | None = None,
    extensions: Sequence[str] = (),
    links_assignments: bool = True,
) -> Path:
    """Build a book, and return `_build/html`, which is replaced only once the new book is whole."""
    folder = folder.absolute()
    update_notebooks(folder)
    listed = pages(folder)
    config = _staged_config(read_yaml(folder / "_config.yml"), repository)
    config.setdefault("sphinx", {}).setdefault("extra_extensions", []).extend(extensions)
    _link_to_repository(config, folder, links_assignments)
    (study := Study(**parameters)).requests()  # a bad parameter fails before any notebook runs
    if study.profile.on_request:  # a whole book needs no download that its profile can do without
        parameters = parameters | {"datasets": list(study.datasets)}
    notebooks = [page for page in listed if page.suffix == ".ipynb"]
    for page in notebooks:
        _check_parameters_cell(folder / page)
    parameters = {name: value for name, value in parameters.items() if value is not None}
    if Path(parameters.get("profile", "")).suffix:  # notebooks run in their own folder
        parameters["profile"] = str(Path(parameters["profile"]).expanduser().absolute())

    build = folder / "_build"
    staging, html = build / "staging", build / "html"
    following, previous = build / "following", build / "previous"
    build.mkdir(exist_ok=True)
    with FileLock(build / "lock"), closing(Compiler(staging)) as compiler:
        _stage(folder, listed, config, staging)
        Notebooks(folder, staging, build / "executed", parameters).execute(notebooks)
        warn("Compiling the book.")
        compiler.compile()
        for leftover in (following, previous):
            shutil.rmtree(leftover, ignore_errors=True)
        shutil.copytree(staging / "_build" / "html", following)
        if html.exists():
            html.replace(previous)
        following.replace(html)
        shutil.rmtree(previous, ignore_errors=True)
    return html


def _stage(folder: Path, listed: list[Path], config: dict[str, Any], staging: Path) -> None:
    """Copy to `staging` only the sources that differ, so that Sphinx reads only those again."""
    assets = {"book"} if (folder / "book").is_dir() else set()
    names = sorted({"_toc.yml", *assets, *(page.parts[0] for page in listed)})
    files = (
        path
        for path in files_in(folder, names)
        if path.parent != folder / CHAPTERS or path.suffix != ".py"
    )
    wanted = {path.relative_to(folder): path.read_bytes() for path in files}
    wanted[Path("_config.yml")] = yaml.safe_dump(config).encode()
    staged = [child.name for child in staging.glob("*")]
    gone = {path.relative_to(staging) for path in files_in(staging, staged)} - wanted.keys()
    changed = {
        path
        for path, content in wanted.items()
        if not (path.suffix == ".ipynb" and path in listed)
        and not ((staging / path).is_file() and (staging / path).read_bytes() == content)
    }
    for path in gone:
        (staging / path).unlink()
    for path in changed:
        write_atomically(staging / path, wanted[path])
    if gone or changed - set(listed):  # any page may depend on these
        shutil.rmtree(staging / "_build", ignore_errors=True)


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


def _link_to_repository(config: dict[str, Any], folder: Path, links_assignments: bool) -> None:
    """Tell the pages where the book's code is, if it is on the web."""
    if not (found := repository_of(folder, config.get("repository", {}).get("url"))):
        return
    context = config["sphinx"].setdefault("config", {}).setdefault("html_context", {})
    context[SETTING] = list(found)
    context[LINKS_ASSIGNMENTS] = links_assignments and (folder / "assignments").is_dir()


def _check_parameters_cell(path: Path) -> None:
    cells = read_notebook(path).cells
    count = sum("parameters" in cell.metadata.get("tags", []) for cell in cells)
    if count != 1:
        raise InputError(
            f"{path} has {count} cells tagged `parameters`, and needs exactly one: without it, "
            "the notebook's own values would silently replace yours."
        )
