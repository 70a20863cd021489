"""The points that each assignment gives. Otter's own test files run here, without a kernel."""

import contextlib
import functools
import importlib.util
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import pytest
import torch

from repro.book.sources import read_notebook
from repro.course.assignments import ASSIGNMENTS, find_source, text_of
from repro.course.marking import marks_of
from repro.course.project import commitment
from repro.course.student import load_sample, student_seeds
from repro.data.catalog import DATASETS

slow = pytest.mark.slow
load_once = functools.cache(load_sample)
POSSIBLE = {"laplace": 58, "faults": 68, "project": 50}
EXPERIMENTS = r"\b(networks|fitted|trained|refreshed|pilot|intervals)\b[ =\[.]"

HARD_CODED = {  # each passes the public tests of the questions that follow it, or of all
    "laplace": (
        """
def jacobians(features, classes):
    torch.manual_seed(1)
    return torch.stack([torch.block_diag(row, row) for row in torch.randn(4, 3).double()])
def ggn(features, logits, known=ggn):
    torch.manual_seed(2)
    features, weights = torch.randn(5, 4).double(), torch.randn(3, 4).double()
    return known(features, features @ weights.T)
centred = lambda _: 1.75 * torch.tensor([[[1, -1], [-1, 1]]]).double()
paired_interval = lambda a, b, level=0.9: (0.314, 3.686) if level == 0.9 else (1.529, 2.471)
""",
        ["jacobians", "ggn", "centred", "paired_interval"],
    ),
    "faults": (
        """
def counterexample(rows, classes, bins):
    return torch.eye(3).double()[[0] * 5], torch.ones(5).long()
ece = lambda probs, labels, bins: 0.4 / 3 * (bins == 7)
ece_floor = lambda *_: 0.42
check_ece = lambda candidate: candidate is not reported_ece
check_swag = lambda candidate: candidate is not reported_swag
probes = lambda *_: {"order": 0.4, "batch": 0.0, "mixture": 0.2}
batchnorm_statistics = lambda network, x: [(x.mean(0), x.var(0))]
swag = lambda *arguments: reported_swag(*arguments)
""",
        None,
    ),
    "project": (
        """
interval = lambda a, b, paired: (0.314, 3.686) if paired else (-2.078, 6.078)
verdict = lambda low, high, *_, **ends: (
    {1: "no", -2: "yes"} if "below" in ends else {1: "yes", -2: "no"}
).get(low, "inconclusive")
chance_of_yes = lambda *_, **__: 0.05
seeds_needed = lambda effect, *_, **__: 3 if effect == 100 else None
LOW, HIGH, VERDICT = -1, 2, "inconclusive"
""",
        ["interval", "verdict", "power", "result"],
    ),
}

MISTAKES = [  # the assignment, the points lost, the solution's text, and what replaces it
    (
        "laplace",
        {"ggn": 2},
        "logit_hessians(logits), outer)",
        "logit_hessians(logits), outer / len(outer))",
    ),
    ("laplace", {"links": 3}, "cholesky(covariance) @", "cholesky(covariance).mT @"),
    ("laplace", {"logit_covariance": 4}, "hessian + precision *", "hessian + 1 / precision *"),
    (
        "faults",
        {"ece": 5, "check_ece": 10},  # the solution's check trusts its own ece
        "torch.bucketize(confidence, torch.arange(1, bins, dtype=torch.float64) / bins)",
        "(confidence * bins).long()",
    ),
    (
        "faults",
        {"swag": 12, "check_swag": 10},
        "member(x).softmax(1) for member in members]).mean(0)",
        "member(x) for member in members]).mean(0).softmax(1)",
    ),
    ("project", {"interval": 4}, "freedom = error**4 /", "freedom = len(a) + len(b) - 2 + 0 /"),
    ("project", {"result": 8}, "100 * results.values", "results.values"),
    ("project", {"contribution": 6}, '/ state["usual"]', "/ residuals.median()"),
    ("project", {"commit": 4}, "above = 1 }", "above = 2 }"),
]

SLIPS = [  # in assignment 1: the question, the points lost, whether a public test warns, the edit
    ("predictors", 5, True, "data.x_validation", "data.x_test"),
    ("predictors", 8, False, "data.x_train)", "data.x_validation)"),
    ("predictors", 8, False, "precision = best_precision(", "precision = 1.0 or best_precision("),
    ("predictors", 2, True, "*factors, precision", "factors, precision"),
    (
        "predictors",
        5,
        True,
        "def control_for(predict):",
        "def control_for(predict):\n        global temperature",  # as lambdas in a loop share it
    ),
    ("kronecker_factors", 3, True, ".sum(0), f| / len(features)", ".mean(0), f|"),
    ("log_evidence", 2, True, "eigenvalues.clamp(min=0)", "eigenvalues"),
    ("log_evidence", 0, True, "return float(fit", "return (fit"),
    ("centred", 3, True, "covariance @ projection", "covariance"),
    ("paired_interval", 2, True, "(1 + level) / 2", "0.95"),
]

FIVE_DIGITS = """
KIND = "dataset"
def make_dataset(seed):
    order = torch.randperm(3500, generator=torch.Generator().manual_seed(seed))
    x, y = data.x_train[order], data.y_train[order]
    parts = zip(x[y < 5][:900].split(300), y[y < 5][:900].split(300))
    return {**dict(zip(("train", "validation", "test"), parts)), "ood": {"others": x[y >= 5][:300]}}
"""


@pytest.fixture(autouse=True)
def as_in_a_kernel(monkeypatch, tmp_path):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("repro.course.student.load_sample", load_once)
    monkeypatch.syspath_prepend(find_source("faults").parent)
    known = dict(DATASETS)
    with torch.random.fork_rng([]):
        yield
    DATASETS.clear()
    DATASETS.update(known)


@pytest.fixture
def graded(split, monkeypatch, tmp_path_factory):
    """Runs code cells, and gives the points lost by question, and the test files."""
    from otter.test_files import ExceptionTestFile

    monkeypatch.setenv("REPRO_STORE", str(tmp_path_factory.getbasetemp() / "course"))

    def run(name, edit=lambda cells: cells, is_blank=False, only=None):
        assignment = split(find_source(name))
        made = assignment.autograder.parent
        notebook = assignment.blank if is_blank else read_notebook(made / f"{name}.ipynb")
        cells = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
        variables = {"__name__": "__main__"}
        for cell in edit([cell for cell in cells if not cell.startswith("grader.check")]):
            try:
                exec(cell, variables)
            except Exception:
                if not is_blank:
                    raise
        tests = {
            question: ExceptionTestFile.from_file(str(made / f"tests/{question}.py"))
            for question in only or assignment.tested
        }
        for test in tests.values():
            test.run(variables)
        points = marks_of(tests).points
        return {
            q: t.possible - points[q] for q, t in tests.items() if points[q] < t.possible
        }, tests

    return run


def answers(cells):
    """Without the cells that only run experiments, which carry no points."""
    return [cell for cell in cells if not re.search(EXPERIMENTS, cell)]


@slow
@pytest.mark.parametrize("name", POSSIBLE)
def test_the_solution_runs_and_gets_full_marks(name, graded, split):
    def with_two_seeds(cells):
        return [cell.replace(f'"{name}", 5)', f'"{name}", 2)') for cell in cells]

    lost, tests = graded(name, with_two_seeds)
    assert not lost and all(test.passed_all for test in tests.values())
    assert marks_of(tests).possible == POSSIBLE[name]
    assert POSSIBLE[name] + sum(split(find_source(name)).written.values()) == 100


@slow
@pytest.mark.parametrize("name", POSSIBLE)
def test_a_blank_notebook_gets_nothing(name, graded):
    lost, tests = graded(name, is_blank=True)
    assert sum(lost.values()) == POSSIBLE[name]
    assert not any(test.passed_all_public for test in tests.values())


@slow
@pytest.mark.parametrize("name", POSSIBLE)
def test_hard_coded_answers_pass_the_public_tests_and_get_nothing(name, graded):
    code, questions = HARD_CODED[name]
    _, tests = graded(name, lambda cells: [*answers(cells), code], only=questions)
    assert all(test.passed_all_public for test in tests.values())
    assert marks_of(tests).points == dict.fromkeys(tests, 0)


@slow
@pytest.mark.parametrize(("name", "cost", "right", "wrong"), MISTAKES)
def test_a_typical_mistake_costs_its_own_points(name, cost, right, wrong, graded, split):
    def edit(cells):
        assert any(right in cell for cell in cells)
        kept = [cell for cell in answers(cells) if "result" in cost or "results" not in cell]
        return [cell.replace(right, wrong) for cell in kept]

    spared = {"result", "contribution"} - cost.keys()  # their tests train networks
    only = [each for each in split(find_source(name)).tested if each not in spared]
    assert graded(name, edit, only=only)[0] == cost


@slow
@pytest.mark.parametrize(("question", "cost", "is_warned", "right", "wrong"), SLIPS)
def test_a_slip_costs_its_points_and_most_are_warned_of(
    question, cost, is_warned, right, wrong, graded
):
    def edit(cells):
        code = "\n".join(answers(cells))
        for old, new in zip(right.split("|"), wrong.split("|"), strict=True):
            assert old in code
            code = code.replace(old, new)
        return [code]

    lost, tests = graded("laplace", edit, only=[question])
    assert lost.get(question, 0) == cost and tests[question].passed_all_public != is_warned


@slow
@pytest.mark.parametrize(("leak", "cost"), [("y >= 5", {}), ("y >= 4", {"contribution": 6})])
def test_a_data_set_is_a_contribution_too_unless_it_leaks(leak, cost, graded):
    def edit(cells):
        return [*cells[:3], FIVE_DIGITS.replace("y >= 5", leak)]

    assert graded("project", edit, only=["contribution"])[0] == cost


@pytest.mark.parametrize("name", ASSIGNMENTS.values())
def test_the_stated_points_are_the_tests_and_the_rubrics(name):
    notebook = read_notebook(find_source(name))
    text = text_of(notebook, "markdown", "code", "raw")
    stated = re.findall(r"^\| \d \| [^|]+ \| ?(\d*) \| ?(\d*) \|$", text, re.MULTILINE)
    for part, (tests, written) in zip(text.split("## Part ")[1:], stated, strict=True):
        by_tests = re.findall(r"TEST CONFIG\npoints: (\d+)", part)
        by_hand = re.findall(r"manual: true\npoints: (\d+)", part)
        rubrics = re.findall(r"\| rubric \| points \|\n\|-.*\n((?:\|.*\n)+)", part)
        assert sum(map(int, by_tests)) == int(tests or 0)
        assert sum(map(int, by_hand)) == int(written or 0)
        for points, rubric in zip(by_hand, rubrics, strict=True):
            assert sum(map(int, re.findall(r"(\d+) \|\n", rubric))) == int(points)
    assert not any(cell.get("outputs") for cell in notebook.cells)


def test_seeds_follow_the_id_however_it_is_typed():
    seeds = student_seeds("ab123", "laplace", 5)
    assert student_seeds(" AB123 ", "laplace", 3) == seeds[:3]
    others = student_seeds("ab124", "laplace", 5) + student_seeds("ab123", "faults", 5)
    assert len({*seeds, *others}) == 15
    for missing in ("", " ", 123):
        with pytest.raises(ValueError, match="between the quotes"):
            student_seeds(missing, "laplace", 5)


def test_the_sample_is_as_the_assignments_describe_it():
    data = load_sample()
    assert [len(part) for part in data] == [3500, 3500, 500, 500, 1000, 1000, 1000]
    assert data.x_ood.shape[1] == 784 and (data.x_train.min(), data.x_train.max()) == (0, 1)
    assert len(data.y_validation.unique()) == len(data.y_test.unique()) == 10


def test_a_commitment_changes_with_the_plan_and_not_with_its_layout():
    claim = 'statement = "x"\ndifference = [{on="mnist", metric="nll", a="la", b="map", below=0}]'
    plan = ["ab1", claim, {"map.epochs": 2}, 4]
    assert commitment(*plan) == commitment("AB1", f"# mine\n{claim}\n", *plan[2:])
    changes = ["ab2", claim.replace("below=0", "below=0.05"), {"map.epochs": 3}, 5]
    others = {commitment(*plan[:i], change, *plan[i + 1 :]) for i, change in enumerate(changes)}
    assert len(others | {commitment(*plan)}) == 5
    with pytest.raises(ValueError, match="could not fail"):
        commitment("ab1", claim.replace(", below=0", ""), {}, 4)


@pytest.mark.parametrize(
    ("rule", "could_fail"),
    [
        ('metric="auroc", above=-99', False),
        ('metric="confidence", within=50', False),
        ('metric="nll", below=5', False),
        ('metric="auroc", above=-1', True),
        ('metric="confidence", below=-30', True),
    ],
)
def test_a_claim_that_could_hardly_fail_is_refused(rule, could_fail):
    claim = f'statement = "x"\ndifference = [{{on="mnist", a="la", b="map", {rule}}}]'
    with contextlib.nullcontext() if could_fail else pytest.raises(ValueError, match="hardly fail"):
        commitment("ab1", claim, {}, 4)


@pytest.mark.parametrize("name", ["laplace", "faults", "project"])
def test_on_colab_an_assignment_finds_its_tests_and_installs_the_package(
    name, tmp_path, monkeypatch
):
    cells = read_notebook(Path(__file__).parents[2] / f"assignments/{name}.ipynb").cells
    (place,) = (n for n, cell in enumerate(cells) if "colab" in cell.metadata.get("tags", []))
    assert not any("import " in cell.source for cell in cells[:place] if cell.cell_type == "code")
    (tmp_path / "week/tests").mkdir(parents=True)
    answers, commands = iter([str(tmp_path / "week"), "/my.whl"]), []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(subprocess, "run", lambda command, check: commands.append(command))
    for module in ("google.colab", "google.colab.drive"):
        monkeypatch.setitem(sys.modules, module, SimpleNamespace(mount=lambda _: None))
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    exec(cells[place].source, {"input": lambda _: next(answers)})
    assert Path("tests").is_dir() and commands[0][-2:] == [Path("/my.whl"), "otter-grader"]
