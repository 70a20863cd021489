import contextlib
import csv
import io
import json
import threading
import zipfile
from types import SimpleNamespace

import nbformat
import psutil
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from repro.book.sources import read_notebook
from repro.cli import main
from repro.course import grading, marking
from repro.course.assignments import Assignment, find_source


def notebook(*cells, **metadata):
    cells = [new_markdown_cell("# Title"), *map(new_code_cell, cells)]
    return nbformat.writes(new_notebook(cells=cells, metadata=metadata))


def student(name, number):
    return notebook(f"STUDENT_NAME = {name!r}\nSTUDENT_ID = {number!r}  # mine")


@pytest.fixture
def grade(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(files, *options):
        for name, content in files.items():
            (path := tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        assert main(["grade", "2", "in", *options]) == 0
        with (tmp_path / "grades.csv").open(encoding="utf-8-sig", newline="") as file:
            return {row["file"]: row for row in csv.DictReader(file)}

    return run


@pytest.fixture
def without_otter(tmp_path, monkeypatch):
    """Every notebook that reaches Otter gets 3 of 4."""
    (tmp_path / "blank.ipynb").write_text(notebook("import repro"))
    assignment = Assignment("faults", tmp_path, tmp_path, ["ece"], {"essay": 6})
    monkeypatch.setattr(grading, "assigned", lambda _: contextlib.nullcontext(assignment))
    monkeypatch.setattr(grading, "mark", lambda *_: marking.Marks({"ece": 3}, 4, ["Lost one."]))


def test_odd_files_get_a_row_each_and_notebooks_are_graded_under_any_name(grade, without_otter):
    good, archive = student("Zoë 李", "a1"), io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("faults.ipynb", good)
    readable = {
        "Zoë_123_assignsubmission_file/faults (1).ipynb": good,
        "windows.IPYNB.txt": good.replace("\n", "\r\n").encode("utf-8-sig"),
        "no extension": good.encode("utf-16"),
    }
    unreadable = {
        "empty.ipynb": ("", "empty"),
        "cut.ipynb": (good[:200], "cut short"),
        "page.ipynb": ("<!DOCTYPE html>", "not a notebook"),
        "data.ipynb": (json.dumps({"cells": 3}), "not a notebook"),
        "scan.pdf": (b"%PDF-1.4\0\1", "not a notebook"),
        "all.zip": (archive.getvalue(), "Unpack"),
        "first.ipynb": (notebook(otter={"assignment_name": "laplace"}), "'laplace', not 'faults'"),
    }
    clutter = [".DS_Store", ".ipynb_checkpoints/a.ipynb", "__MACOSX/a.ipynb", "x/tests/ece.py"]
    contents = {name: content for name, (content, _) in unreadable.items()}
    rows = grade(readable | contents | dict.fromkeys(clutter, good))
    assert rows.keys() == readable.keys() | unreadable.keys()
    for row in map(rows.get, readable):
        assert (row["name"], row["status"], float(row["tests"])) == ("Zoë 李", "graded", 3)
        assert "The same id is in" in row["remarks"] and row["essay (written, of 6)"] == ""
    for name, (_, cause) in unreadable.items():
        assert (rows[name]["status"], rows[name]["tests"]) == ("not graded", "")
        assert cause in rows[name]["remarks"]


def test_names_and_ids_stay_text_in_a_spreadsheet(grade, without_otter):
    shown = {
        "=1+1": "'=1+1",
        "@home": "'@home",
        "-Ann": "'-Ann",
        "012345": "'012345",
        "12E3": "'12E3",
        "3-4": "'3-4",
        "1234567890123456": "'1234567890123456",
        "12345": "12345",
        'O\'Brien, "Pat"\nJr': 'O\'Brien, "Pat"\nJr',
    }
    rows = grade({f"+{i}.ipynb": student(text, text) for i, text in enumerate(shown)})
    for i, wanted in enumerate(shown.values()):
        assert rows[f"'+{i}.ipynb"]["name"] == rows[f"'+{i}.ipynb"]["id"] == wanted


def test_remarks_tell_a_marker_where_to_look(grade, without_otter):
    borrowed = notebook("import repro\nfrom repro.metrics import ece").replace("# Title", "# Other")
    rows = grade({"a.ipynb": borrowed, "b.ipynb": student("B", 77)})
    for remark in ("No id", "Is it the right notebook?", "It adds `from repro.metrics import ece`"):
        assert remark in rows["a.ipynb"]["remarks"]
    assert (rows["b.ipynb"]["id"], rows["b.ipynb"]["remarks"]) == ("77", "")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("4 in", "Unknown assignment"),
        ("2 nowhere", "not a folder"),
        ("2 empty", "no files"),
        ("2 in --out marks.csv", "may hold marks"),
        ("2 in --out marks.xlsx", ".csv file"),
        ("2 in --timeout 60", "with its unit"),
        ("2 in --workers 0", "--workers"),
        ("in/a.ipynb in", "not an assignment's source"),
    ],
)
def test_bad_arguments_are_named_before_any_work(arguments, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for folder in ("in", "empty"):
        (tmp_path / folder).mkdir()
    (tmp_path / "in/a.ipynb").write_text(student("A", "1"))
    (tmp_path / "marks.csv").write_text("mine")
    assert main(["grade", *arguments.split()]) == 1
    assert cause in capsys.readouterr().err and (tmp_path / "marks.csv").read_text() == "mine"
    assert not (tmp_path / "grades.csv").exists()


@pytest.mark.slow
def test_an_endless_notebook_and_a_crash_harm_no_other(
    grade, split, split_once, tmp_path, monkeypatch
):
    pids = tmp_path / "pids"
    endless = f"""import os, pathlib, subprocess, sys
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(900)"])
pathlib.Path("pids").write_text(f"{{os.getpid()}} {{child.pid}}")
os.rename("pids", {str(pids)!r})
while True: pass"""
    clock = SimpleNamespace(monotonic=lambda: 601 * pids.exists())  # time is up once it loops
    monkeypatch.setattr(marking, "time", clock)
    solution = read_notebook(split(find_source("2")).autograder.with_name("faults.ipynb"))
    solution.cells = [cell for cell in solution.cells if "trained" not in cell.source]
    solution.cells[:0] = map(new_code_cell, ["%cd ..", "import absent_here", "input()"])
    solution.metadata.kernelspec.name = "conda-env-of-the-student"
    rows = grade(
        {
            "a.ipynb": notebook('STUDENT_ID = "a1"', endless),
            "b.ipynb": notebook("import os; os._exit(1)"),
            "c.ipynb": nbformat.writes(solution),
        }
    )
    assert [(row["status"], row["tests"]) for row in rows.values()] == [
        *(("stopped", ""), ("crashed", ""), ("graded", "68"))
    ]
    assert (
        rows["a.ipynb"]["id"] == "a1" and "still running after 10 min" in rows["a.ipynb"]["remarks"]
    )
    assert "No module named 'absent_here'" in rows["c.ipynb"]["remarks"]
    for pid in map(int, pids.read_text().split()):
        assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_a_notebook_over_the_memory_limit_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(marking, "MEMORY_LIMIT", 2**20)
    with pytest.raises(marking.Stopped, match="of memory"):
        marking.mark(new_notebook(), tmp_path / "none.zip", 600, threading.Event())


def test_a_chapter_handed_in_by_mistake_gets_no_points_rather_than_zero(
    grade, without_otter, monkeypatch
):
    monkeypatch.setattr(grading, "mark", lambda *_: marking.Marks({"ece": 0}, 4, []))
    rows = grade({"chapter.ipynb": notebook().replace("Title", "Other"), "blank.ipynb": notebook()})
    assert (rows["chapter.ipynb"]["status"], rows["chapter.ipynb"]["tests"]) == ("not graded", "")
    assert (rows["blank.ipynb"]["status"], rows["blank.ipynb"]["tests"]) == ("graded", "0")
