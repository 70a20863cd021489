"""The notebooks for students, without solutions."""

from pathlib import Path

import nbformat

from repro.book.sources import pages, read_notebook, require_empty, template


def write_handout(folder: Path) -> None:
    """From the book in the working directory if there is one, so a teacher's edits go along."""
    require_empty(folder)
    source = Path() if Path("_toc.yml").exists() else template()
    notebooks = {p.name: read_notebook(source / p) for p in pages(source) if p.suffix == ".ipynb"}
    folder.mkdir(parents=True, exist_ok=True)
    for name, notebook in notebooks.items():
        notebook.cells = [c for c in notebook.cells if "solution" not in c.metadata.get("tags", [])]
        for cell in notebook.cells:
            if cell.cell_type == "code":
                cell.outputs, cell.execution_count = [], None
        nbformat.write(notebook, folder / name)
