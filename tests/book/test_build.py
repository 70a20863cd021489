"""papermill and jupyter-book for real, on small books."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from repro.book.build import build_book
from repro.book.executed import Notebooks
from repro.book.sources import copy_sources, read_notebook, template
from repro.core.errors import InputError, RunError
from repro.data.locate import download_folder

pytestmark = pytest.mark.slow
READ_A_RECORD = """import repro
repro.run("map")  # published, but it makes a temporary folder
study = repro.Study({!r})
print(len(study.recorded(study.requests("map"))))"""


def write_page(folder, source, tags=("parameters",), text="# Page", name="page"):
    cells = [
        new_markdown_cell(text),
        new_code_cell("seeds = None", metadata={"tags": list(tags)}),
        new_code_cell(source),
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(
        new_notebook(cells=cells, metadata={"kernelspec": kernel}),
        folder / f"notebooks/{name}.ipynb",
    )


@pytest.fixture
def book(tmp_path):
    copy_sources(folder := tmp_path / "mön book")
    (folder / "_toc.yml").write_text("format: jb-book\nroot: notebooks/page\n")
    return folder


def test_a_failure_names_its_cell_and_leaves_the_previous_book(book):
    write_page(book, "print('seeds are', seeds)")
    page = (
        build_book(book, {"seeds": "7,8"}, "https://github.com/owner/name") / "notebooks/page.html"
    )
    built = page.read_text()
    assert (
        "seeds are 7,8" in built
        and "colab.research.google.com/github/owner/name/blob/main/notebooks/page.ipynb" in built
    )

    write_page(book, "1 / 0")
    for _ in range(2):
        with pytest.raises(
            RunError, match=r"(?s)page\.ipynb failed in code cell 2.*ZeroDivisionError"
        ):
            build_book(book, {})
    write_page(book, "", text="# Page\n[a link](nowhere.md)")
    for _ in range(2):  # the second time, Sphinx would not read the page again
        with pytest.raises(RunError, match=r"nowhere"):
            build_book(book, {})
    with pytest.raises(InputError, match="snapshots do not fit"):
        build_book(book, {"overrides": "swa.snapshots=999"})
    write_page(book, "", tags=())
    with pytest.raises(InputError, match="0 cells tagged"):
        build_book(book, {})
    assert page.read_text() == built


@pytest.mark.parametrize("forks", [False, True])
def test_a_rebuild_executes_only_what_a_change_touches(
    book, study, tiny, tmp_path, monkeypatch, forks
):
    monkeypatch.setattr("repro.book.executed.PAGES_WORTH_A_SERVER", 3 if forks else 4)
    names = ("page", "module", "record")
    sources = (
        "print('first')",
        "import helper; print(helper.WORD)",
        READ_A_RECORD.format(str(tiny)),
    )
    for name, source in zip(names, sources, strict=True):
        write_page(book, source, name=name)
    (helper := book / "notebooks/helper.py").write_text("WORD = 'old'")

    def executed(**parameters):
        notebooks = Notebooks(book, tmp_path / "out", tmp_path / "memory", parameters)
        done = notebooks.execute([Path(f"notebooks/{name}.ipynb") for name in names])
        return {
            page.stem: read_notebook(tmp_path / "out" / page).cells[-1].outputs[0].text.strip()
            for page in done
        }

    assert executed() == {"page": "first", "module": "old", "record": "0"}
    assert executed() == {}
    helper.write_text("WORD = 'newer'")
    study.run("map")
    assert executed() == {"module": "newer", "record": "1"}
    write_page(book, "print('second')")
    assert executed() == {"page": "second"}
    assert executed(seeds="6,12").keys() == set(names)
    notes = [path.read_text() for path in (tmp_path / "memory").glob("*.json")]
    reads = "".join(notes)
    is_forked = forks and sys.platform == "linux"  # then every page has the modules of its server
    assert reads.count("runs/store.py") == (3 if is_forked else 1) and "site-packages" not in reads
    assert sum("published/runs" in note for note in notes) == 1


def test_a_plain_build_executes_and_fails_with_its_notebook(book):
    command = [Path(sys.executable).with_name("jupyter-book"), "build", book]
    write_page(book, "print(6 * 7, 'it is')")
    subprocess.run(command, check=True, capture_output=True)
    assert "42 it is" in (book / "_build/html/notebooks/page.html").read_text()
    write_page(book, "1 / 0")
    assert subprocess.run(command, capture_output=True).returncode


def test_papermill_from_anywhere_with_seeds_in_any_form(tiny, tmp_path):
    def papermill(*options):
        command = [
            sys.executable,
            "-m",
            "papermill",
            template() / "notebooks/map.ipynb",
            "out.ipynb",
        ]
        done = subprocess.run(
            [*command, "-p", "profile", tiny, *options],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        outputs = [
            o
            for cell in read_notebook(tmp_path / "out.ipynb").cells
            for o in cell.get("outputs", [])
        ]
        return done, " ".join(output.get("data", {}).get("text/plain", "") for output in outputs)

    overrides = "-p", "overrides", '{"map.epochs": 3}'
    done, first = papermill("-p", "seeds", "7,8", *overrides)
    assert (
        done.returncode == 0
        and "Seeds 7 and 8. Runs: 4 computed just now" in first
        and "map.epochs = 3" in first
    )
    done, second = papermill("-y", "seeds: [7, 8]", *overrides)
    assert done.returncode == 0 and "4 recorded earlier" in second
    assert re.findall(r"\S+ ± \S+", first) == re.findall(r"\S+ ± \S+", second)
    done, _ = papermill("-p", "sead", "7")
    assert done.returncode and "Did you mean 'seeds'" in done.stderr


def test_the_wheel_builds_a_book_outside_the_checkout(tmp_path, request):
    """Installed alone into a folder that goes first on the path; dependencies are this Python's."""
    site, book = tmp_path / "site ü", tmp_path / "my book"
    pip = [sys.executable, "-m", "pip", "-q"]
    subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, template()], check=True)
    subprocess.run(
        [*pip, "install", "--no-deps", "--target", site, *tmp_path.glob("*.whl")], check=True
    )
    installed = {path: path.stat().st_mtime for path in site.rglob("*")}
    for path in installed:
        path.chmod(path.stat().st_mode & ~0o222)
    environment = os.environ | {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"}

    def python(*arguments, cwd=tmp_path):
        return subprocess.check_output(
            [sys.executable, *arguments], cwd=cwd, env=environment, text=True
        )

    assert str(site) in python("-c", "import repro; print(repro.__file__)")
    python("-m", "repro", "init", book)
    assert "Nothing left" in python("-m", "repro", "plan")  # or the build would download data
    python("-m", "repro", "report", cwd=book)
    built = {page.stem: page.read_text() for page in book.glob("_build/html/notebooks/*.html")}
    for name in ("quickstart", "table1", "extend"):
        assert "recorded earlier" in built[name] and "computed just now" not in built[name]
    assert not download_folder().exists()
    assert installed == {path: path.stat().st_mtime for path in site.rglob("*")}
    for path in installed:
        path.chmod(path.stat().st_mode | 0o200)
    shutil.rmtree(site)
    # No other test builds the whole book on the published records.
    unprinted_numbers = request.getfixturevalue("unprinted_numbers")
    assert unprinted_numbers(book / "_build/html", "notebooks/overview") == []
