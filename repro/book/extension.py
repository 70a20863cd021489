"""A Sphinx extension that `_config.yml` loads."""

import sys
from pathlib import Path
from typing import Any

import nbformat

from repro.book.downloads import (
    author_and_year,
    notebook_on_its_own,
    page_on_its_own,
    reference_list,
)
from repro.book.markup import Online
from repro.book.repository import LINKS_ASSIGNMENTS, SETTING, Repository
from repro.book.search import excerpt_prose_only, index_prose_only
from repro.book.sources import read_notebook
from repro.core.files import read_text
from repro.runs.resources import usable_cores

PAGES_ON_THE_CODE = ("book/manual/install",)  # these start with what other pages have at the foot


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


def _write_in_parallel(app: Any, environment: Any) -> None:
    # jupyter-book has no option for it. Reading is over, which some extensions cannot share out.
    if sys.platform == "linux" and all(e.parallel_write_safe for e in app.extensions.values()):
        app.parallel = min(usable_cores(), 4)


def _repository(app: Any) -> Repository | None:
    found = app.config.html_context.get(SETTING)
    return Repository(*found) if found else None


def _link_to_code(app: Any, page: str, template: str, context: dict[str, Any], tree: Any) -> None:
    if not (repository := _repository(app)):
        return
    paragraph = repository.as_html(context[LINKS_ASSIGNMENTS])
    if page in PAGES_ON_THE_CODE:
        context["body"] = context["body"].replace("</h1>", f"</h1>{paragraph}", 1)
    else:
        context["theme_extra_footer"] = paragraph + (context.get("theme_extra_footer") or "")


def _clean_downloads(app: Any, error: Exception | None) -> None:
    if error:
        return
    bibliographies = [Path(app.srcdir, name) for name in app.config.bibtex_bibfiles or []]
    works, references = author_and_year(bibliographies), reference_list(bibliographies)
    online, sources = (
        Online(app.config.html_baseurl, _repository(app)),
        Path(app.outdir, "_sources"),
    )
    for path in sources.rglob("*"):
        page = path.relative_to(sources).as_posix()
        if path.suffix == ".ipynb":
            nbformat.write(notebook_on_its_own(read_notebook(path), page, online, works), path)
        elif path.suffix == ".md":
            text = page_on_its_own(read_text(path), page, online, works, references)
            path.write_text(text, encoding="utf-8")


def setup(app: Any) -> dict[str, bool]:
    app.connect("builder-inited", index_prose_only)
    app.connect("html-page-context", excerpt_prose_only)
    app.connect("html-page-context", _link_to_code)
    app.connect("html-page-context", _mend_page, priority=900)
    app.connect("env-updated", _write_in_parallel)
    app.connect("build-finished", _clean_downloads)
    return {"parallel_read_safe": True}
