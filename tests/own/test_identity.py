"""An edit to anything that a user's code used never comes back with the old result."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import repro
from repro.cli import main
from repro.core.errors import InputError
from repro.runs.merge import Outcome, merge
from repro.runs.pack import pack
from repro.runs.store import Store

METHOD = """
import sys
from pathlib import Path
import repro
HERE = Path(__file__).parent
{top}
class Mine(repro.Method, name="{name}"):
    def predict(self, run, split):
        {inside}
        return (power * run.parent.logits(split)).softmax(1)
"""
NETWORK = """
import repro, torch
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.head = torch.nn.Linear(784, 8), torch.nn.Linear(8, 10)
    def forward(self, x):
        return self.head(self.hidden(x.flatten(1)).relu())
repro.register_model("net", Net{version})
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def write_method(path="m.py", name="mine", top="", inside="pass"):
    write(path, METHOD.format(name=name, top=top, inside=inside))


def confidence(study, name="mine"):
    return study.run(name).values(name, "confidence", "test")[1]


def expected(study, power):
    return pytest.approx(
        study.run("temperature", target=1 / power).values("temperature", "confidence", "test")[1]
    )


IN_SRC = "sys.path.insert(0, str(HERE / 'src')); from helper import power"
WAYS = {  # the file that holds the number, the code at the top, and the code inside predict
    "a neighbour": ("utils.py", "from utils import power", "pass"),
    "a neighbour, late": ("utils.py", "", "from utils import power"),
    "a helper in src": ("src/helper.py", IN_SRC, "pass"),
    "a helper in src, late": ("src/helper.py", "", IN_SRC),
    "a helper in src, appended": ("src/helper.py", IN_SRC.replace("insert(0, ", "append("), "pass"),
    "a data file, by a pool": (
        "power.txt",
        "from concurrent.futures import ThreadPoolExecutor as Pool",
        "power = float(Pool().submit((HERE / 'power.txt').read_text).result()[8:])",
    ),
    "a package": ("tools/deep.py", "", "from tools.deep import power"),
    "a data file": ("power.txt", "power = float((HERE / 'power.txt').read_text()[8:])", "pass"),
    "a data file, late": (
        "power.txt",
        "",
        "power = float(open(HERE / 'power.txt', 'r+').read()[8:])",
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_two_projects_each_use_their_own_files(study, way):
    file, top, inside = WAYS[way]
    for name, power in (("alice", 2), ("bob", 3)):
        write(f"{name}/{file}", f"power = {power}")
        write_method(f"{name}/m.py", name, top, inside)
        repro.import_file(f"{name}/m.py")
    for name, power in (("alice", 2), ("bob", 3), ("alice", 2)):
        assert confidence(study, name) == expected(study, power)
        assert study.run(name, eval_sets=f"rotated_{power}").first.scores


@pytest.mark.parametrize("way", WAYS)
def test_an_edit_is_computed_and_undoing_it_is_free(study, way, capsys):
    file, top, inside = WAYS[way]
    write_method("project/m.py", "mine", top, inside)
    write(f"project/{file}", "power = 2")
    repro.import_file("project/m.py")
    for power, is_new in ((2, True), (2, False), (3, True), (2, False)):
        write(f"project/{file}", f"power = {power}")
        capsys.readouterr()
        found = confidence(study)
        assert ("mine on mnist" in capsys.readouterr().err) == is_new
        assert found == expected(study, power)


def test_an_edit_outdates_the_runs_that_build_on_it_in_another_process(study, tiny):
    # Importing torch reads the source of every caller, which is no part of the project.
    write_method(top="import torch", inside="power = float(open('power.txt').read())")
    command = [sys.executable, "-m", "repro", "run", "mine", "--import", "m.py", "--profile", tiny]
    write("power.txt", "2")
    subprocess.run(command, check=True, capture_output=True)
    repro.import_file("m.py")
    assert not study.run("mine").first.computed
    for power in (2, 3):
        write("power.txt", str(power))
        notes = study.run("temperature", target="mine").first.record.notes
        assert notes["temperature"] == pytest.approx(1 / power, rel=1e-4)


def test_a_helper_that_the_notebook_imported_before_its_edit_is_read_again(study, monkeypatch):
    write("src/helper.py", "power = 2")
    monkeypatch.syspath_prepend("src")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    __import__("helper")
    write("src/helper.py", "power = 3")
    write_method(top="from helper import power")
    repro.import_file("m.py")
    assert confidence(study) == expected(study, 3)


@pytest.mark.parametrize(
    "output",
    [
        "open('log.txt', 'a').write('x'); open('log.txt').read()",
        "torch.save(torch.rand(3), 'log.txt'); torch.load('log.txt')",
        "d = tempfile.TemporaryDirectory(); torch.save(1, d.name + '/a'); d.cleanup()",
    ],
)
def test_a_file_that_a_method_writes_outdates_nothing(tiny, output):
    write_method(top="import tempfile, torch; power = 2", inside=output)
    repro.import_file("m.py")
    study = repro.Study(tiny, [1, 2])
    assert len(study.run("mine")) == 2
    write("log.txt", "cleared")
    assert not study.plan(study.requests_for("mnist", "mine", (1, 2), [], {}))


def test_a_file_that_changes_under_a_run_is_an_error(study):
    write("n.txt", "1")
    write_method(
        top="power = 2", inside="f = open('n.txt', 'r+'); f.write(f.read() + '1'); f.close()"
    )
    repro.import_file("m.py")
    with pytest.raises(repro.ReproError, match="changed while it ran"):
        study.run("mine")


def test_two_data_files_that_swap_their_contents(study):
    write_method(top="power, other = (int(open(name).read()) for name in 'ab')")
    for first, second in ((2, 3), (3, 2)):
        write("a", str(first)), write("b", str(second))
        repro.import_file("m.py")
        assert confidence(study) == expected(study, first)


def test_a_notebooks_versioned_network_follows_the_values_that_it_names(study):
    digests = set()
    for value in ("torch.relu", "torch.tanh"):
        cell = NETWORK.format(version=", version=1").replace(
            "self.hidden(x.flatten(1)).relu()", "f(self.hidden(x.flatten(1)))"
        )
        exec(f"import torch\nf = {value}{cell}", {"__name__": "__main__"})
        digests.add(study.run("map", model="net").first.record.digest)
    assert len(digests) == 2


def test_a_run_from_before_the_lists_opens_and_is_watched_from_then_on(study, tiny):
    write_method(top=IN_SRC)
    write("src/helper.py", "power = 2")
    repro.import_file("m.py")
    (study.store.folder(study.run("mine").first.spec) / "used.json").unlink()
    assert not repro.Study(tiny).run("mine").first.computed
    write("src/helper.py", "power = 3")
    assert confidence(study) == expected(study, 3)


def test_a_classmates_run_on_another_helper_is_not_taken_for_ones_own(study, tiny, tmp_path):
    write_method(top=IN_SRC)
    write("src/helper.py", "power = 2")
    repro.import_file("m.py")
    study.run("mine")
    packed = pack(study.store, tmp_path / "pack", weights=True)[1]
    write("src/helper.py", "power = 3")
    theirs = repro.Study(tiny, device="cpu", store=Store(tmp_path / "theirs"))
    merge(packed, theirs.store)
    assert confidence(theirs) == expected(study, 3)
    assert len(merge(packed, theirs.store)[Outcome.CONFLICTING]) == 1


@pytest.mark.parametrize("version", ["", ", version=1"])
def test_an_imported_network_is_stored_and_an_edit_trains_it_again(study, tiny, version, capsys):
    write("n.py", text := NETWORK.format(version=version))
    assert (
        main(["study", "map", "--import", "n.py", "--profile", str(tiny), "--set", "all.model=net"])
        == 0
    )
    assert len(study.store.own_records()) == 2
    before = study.run("la", model="net").first
    write("n.py", text.replace("relu", "tanh"))
    after = study.run("la", model="net").first
    assert {r.digest for r in before.lineage.values()}.isdisjoint(
        r.digest for r in after.lineage.values()
    )


def test_a_versioned_network_outlasts_an_edit_to_other_code(study, tiny):
    write("n.py", text := NETWORK.format(version=", version=1"))
    repro.import_file("n.py")
    study.run("map", model="net")
    write("n.py", f"# a remark\ndef other(): pass\n{text}")
    assert not repro.Study(tiny).run("map", model="net").first.computed


def test_an_imported_measure_follows_its_files(study):
    write(
        "m.py",
        "import repro\nrepro.register_metric('k', lambda *_: int(open('k').read()), version=1)",
    )
    for value in (1, 2):
        write("k", str(value))
        repro.import_file("m.py")
        assert study.run("map", metrics="k").values("map", "k", "test") == {1: value}


@pytest.mark.parametrize("suffix", ["pt", "safetensors"])
def test_an_audit_reads_its_checkpoint_again(table, suffix):
    from safetensors.torch import load_file, save_file

    save, load = (torch.save, "torch.load") if suffix == "pt" else (save_file, load_file.__name__)
    torch.save([tuple(map(torch.tensor, pair)) for pair in table(classes=3)[:2]], "rows.pt")
    write(
        "mine.py",
        "import torch\nfrom safetensors.torch import load_file\nnetwork = torch.nn.Linear(6, 3)\n"
        f"network.load_state_dict({load}('w.{suffix}'))\ntrain, test = torch.load('rows.pt')",
    )
    found = []
    for sign in (1, -1):
        save({"weight": sign * torch.eye(6)[:3], "bias": torch.zeros(3)}, f"w.{suffix}")
        found.append(repro.audit_file("mine.py").values("map", "accuracy", "test")[0])
    assert found[0] > 0.9 and found[1] < 0.1


@pytest.mark.parametrize("other", [nn.Tanh, lambda: nn.Sequential(nn.ReLU())])
def test_two_networks_of_one_name_never_share_a_row(tiny, other):
    def run(activation, seed):
        layers = lambda: (nn.Flatten(), nn.Linear(784, 8), activation(), nn.Linear(8, 10))  # noqa: E731
        repro.register_model("net", lambda: nn.Sequential(*layers()))
        return repro.run("map", profile=tiny, seeds=seed, model="net")

    first = run(nn.ReLU, 1) + run(nn.ReLU, 2)
    assert len(first) == 2
    with pytest.raises(InputError, match="different code"):
        first + run(other, 3)


def test_a_notebooks_method_or_its_helper_is_edited_between_seeds(tiny):
    def run(seed, cell):
        exec(compile(cell, "<cell>", "exec"), notebook)
        return repro.run("mine", profile=tiny, seeds=seed)

    notebook = {"__file__": ".", "__name__": "__main__"}
    method = METHOD.format(name="mine", top="def helper(): return 2", inside="power = helper()")
    first = run(1, method) + run(2, method)
    for edit in (method.replace("power *", "3 * power *"), "def helper(): return 3"):
        run(1, method)
        with pytest.raises(InputError, match="different code"):
            first + run(3, edit)


@pytest.mark.parametrize("name", ["laplace", "random"])
def test_a_neighbour_with_a_librarys_name_is_refused(name):
    write(f"{name}.py", "power = 2")
    write_method(top=f"from {name} import power")
    with pytest.raises(InputError, match=f"{name}.py has the name of the installed module"):
        repro.import_file("m.py")


def test_two_files_that_define_one_method_are_refused(capsys):
    write_method("a.py", top="power = 2"), write_method("b.py", top="power = 3")
    assert main(["records", "--import", "a.py", "--import", "b.py"]) == 1
    assert "both define the method mine" in capsys.readouterr().err
