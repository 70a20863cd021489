"""A Sphinx extension that `_config.yml` loads."""

from pathlib import Path
from typing import Any

import nbformat

from repro.book.downloads import author_and_year, for_a_reader
from repro.book.sources import read_notebook


def _mend_page(app: Any, page: str, template: str, context: dict[str, Any], tree: Any) -> None:
    # jupyter-book adds Thebe's scripts twice, which is an error in every browser's console.
    context["script_files"][:] = [
        script
        for script in context["script_files"]
        if "thebe" not in f"{script.filename}{script.attributes.get('body', '')}".lower()
    ]
    # With this, the parent theme adds a header with a second search box and hidden menu buttons,
    # and its script binds those in place of the visible ones.
    context["theme_navbar_persistent"] = []


def _clean_downloads(app: Any, error: Exception | None) -> None:
    works = author_and_year([Path(app.srcdir, name) for name in app.config.bibtex_bibfiles or []])
    for path in Path(app.outdir, "_sources").rglob("*.ipynb") if error is None else []:
        nbformat.write(for_a_reader(read_notebook(path), works), path)


def setup(app: Any) -> dict[str, bool]:
    app.connect("html-page-context", _mend_page, priority=900)
    app.connect("build-finished", _clean_downloads)
    return {"parallel_read_safe": True}
