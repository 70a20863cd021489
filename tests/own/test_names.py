"""Settings, columns, labels and a claim's entries are matched by name or value, or refused."""

import enum
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import repro
from repro.cli import main
from repro.core.errors import InputError, RunError
from repro.core.settings import coerce


class Kind(enum.Enum):
    GGN = 1


@pytest.mark.parametrize(
    ("kind", "given", "wanted"),
    [
        (Literal["GGN", "EF"], "GGN", "GGN"),
        (Literal["GGN", "EF"], "ef", "EF"),
        (Literal["a", "A"], "A", "A"),
        (Literal[1, 2], 2, 2),
        (Literal[1, 2], "2.0", 2),
        (Literal[True, "auto"], "true", True),
        (list[int], "3,4", [3, 4]),
        (list[float] | None, (1, "2"), [1.0, 2.0]),
        (tuple[int, str], "3,x", (3, "x")),
        (str | None, "none", None),
        (Kind, "ggn", Kind.GGN),
        (Path, "a.txt", Path("a.txt")),
    ],
)
def test_a_setting_takes_its_annotated_type(kind, given, wanted):
    found = coerce("x", given, kind)
    assert found == wanted and repr(found) == repr(wanted)


@pytest.mark.parametrize(
    ("kind", "given"), [(Literal[1, 2], 3), (list[int], "a"), (tuple[int, int], "1"), (dict, "a")]
)
def test_a_setting_never_stays_text(kind, given):
    with pytest.raises(InputError, match="x must be"):
        coerce("x", given, kind)


def test_a_method_runs_with_such_settings(study):
    class Mine(repro.Method, name="mine"):
        curvature: Literal["GGN", "EF"] = "GGN"
        powers: list[int] = [1]  # noqa: RUF012

        def predict(self, run, split):
            run.notes["seen"] = [self.curvature, *self.powers]
            return (sum(self.powers) * run.parent.logits(split)).softmax(1)

    assert study.run("mine").first.record.notes["seen"] == ["GGN", 1]
    assert study.run("mine", powers="2,3").first.record.notes["seen"] == ["GGN", 2, 3]


@pytest.mark.parametrize(
    "peek",
    [
        lambda split: torch.nn.functional.one_hot(split.labels, 10),
        lambda split: torch.eye(10)[split.labels],
        lambda split: split.labels.numpy(),
        lambda split: np.eye(10)[split.first(5).labels],
        lambda split: split.labels_of(torch.arange(3)),
        lambda split: split.name,
    ],
)
def test_a_method_cannot_read_the_labels_or_the_sets_name(study, peek):
    class Peeking(repro.Method, name="peeking"):
        def predict(self, run, split):
            return peek(split)

    with pytest.raises(RunError, match="A method cannot"):
        study.run("peeking")


def test_every_set_looks_alike_to_predict_and_to_a_score(on_table):
    seen = set()

    class Looking(repro.Method, name="looking"):
        def predict(self, run, split):
            part = split.description
            seen.add((part.name, part.role, part.start, part.source.name, part.source.labelled))
            assert not hasattr(part.source.content, "labels")
            return run.parent.predict(split)

        def score_mine(self, run, split):
            return self.predict(run, split).amax(1)

    results = on_table("looking", metrics="mine")
    assert len(seen) == 1 and results.values("looking", "accuracy", "test")[0] > 0.9


@pytest.mark.parametrize(
    "settings", [{"epochs": 1, "lr": 5}, {"map.weight_decay": 0.1}, {"all.batch_size": 2}]
)
@pytest.mark.parametrize("method", ["map", "la"])
def test_a_trained_network_takes_no_training_settings(on_table, method, settings):
    network = torch.nn.Linear(6, 2)
    repro.register_model("net", lambda: network, network.state_dict())
    with pytest.raises(InputError, match="net comes trained, so map"):
        on_table(method, model="net", **settings)
    assert on_table("swa", model="net", epochs=2)


def test_one_name_is_one_measure_and_one_label_one_method():
    repro.register_metric("mine", max), repro.register_metric("mine", min)
    repro.register_score("yours", max)
    for register, name in (
        (repro.register_score, "mine"),
        (repro.register_metric, "yours"),
        (repro.register_metric, "entropy"),
        (repro.register_metric, "auroc_new"),
    ):
        with pytest.raises(InputError, match="another"):
            register(name, max)
    with pytest.raises(InputError, match="la has the label 'LA' already"):
        type("Mine", (repro.Method,), {}, name="mine", label="LA")


def test_a_methods_own_score_cannot_hide_a_built_in_one(study):
    type("Mine", (repro.Method,), {"score_entropy": lambda *_: 0}, name="mine")
    with pytest.raises(InputError, match=r"mine\.score_entropy is a built-in measure"):
        study.run("mine", metrics="entropy")


def frame(rows, columns="abcdef"):
    return pd.DataFrame(rows[0], columns=list(columns)), pd.Series(rows[1])


def test_columns_are_matched_by_name(table):
    train, test, ood = table()
    (x, y), far = frame(test), frame((ood["far"], 0))[0]
    keys = []
    for order in ("abcdef", "fbeadc"):
        repro.register_dataset("cells", frame(train), (x[[*order]], y), {"far": far[[*order]]})
        (request,) = repro.Study(datasets="cells", seeds=0).requests("table1")[:1]
        keys.append([request.spec.key, *(part.identity for part in request.eval_sets)])
    assert keys[0] == keys[1]


def shifted(rows, by):
    return rows[0] + by, rows[1]


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        (lambda a, b: (frame(a), frame(b, "abcdeX")), "differ in their columns, such as 'X'"),
        (lambda a, b: (frame(a, "aabcde"), frame(b, "abacde")), "each once"),
        (lambda a, b: ((frame(a)[0][::-1], frame(a)[1]), frame(b)), "index in another order"),
        (lambda a, b: ((np.ma.masked_greater(a[0], 4), a[1]), b), "masked"),
        (lambda a, b: (a, (b[0], np.ma.masked_equal(b[1], 0))), "masked"),
        (lambda a, b: (shifted(a, 1e9), shifted(b, 1e9)), "float32 cannot hold"),
        (lambda a, b: [(np.int64(9 * x) + 10**12, y) for x, y in (a, b)], "float32 cannot hold"),
        (lambda a, b: (a, a), "train set of cells and the test set of cells share 129"),
        (lambda a, b: (a, b, None, b), "test set of cells and the validation set of cells share"),
        (lambda a, b: (a, (np.r_[a[0][:9], b[0]], np.r_[a[1][:9], b[1]])), "share 9 of 109"),
    ],
)
def test_rows_that_would_give_a_wrong_number_are_refused(table, sets, message):
    with pytest.raises(InputError, match=message):
        repro.register_dataset("cells", *sets(*table()[:2]))


@pytest.mark.parametrize("features", [3, 9, 14])
def test_rows_that_repeat_by_themselves_are_no_leak(features):
    x = np.random.default_rng(features).integers(2, size=(900, features))
    repro.register_dataset("bits", (x[:600], x[:600, 0]), (x[600:], x[600:, 0]))


def test_datasets_with_other_classes_are_refused(table):
    train, test = (torch.utils.data.TensorDataset(*map(torch.tensor, s)) for s in table()[:2])
    train.classes, test.classes = ["cat", "dog"], ["dog", "eel"]
    with pytest.raises(InputError, match="different classes"):
        repro.register_dataset("cells", train, test)


def test_the_rows_that_went_to_validation_are_counted(on_table):
    results = on_table("map")
    said = "20 for validation (taken from the test set that was given) and 80 for the test"
    for output in (results, repro.report.provenance(results)):
        assert said in repr(output)
    assert said in repro.report.metrics_table(results).caption


def test_the_labels_of_own_images_are_used(study, tmp_path):
    rows = study.run("map").predictions("map")
    images = (rows.inputs[:, 0] * 255).round().astype(np.uint8)
    np.savez(path := tmp_path / "mine.npz", images=images, labels=rows.labels)
    scores = study.run("map", eval_sets=repro.own_images(path), metrics="aurc").first.scores
    for metric in ("accuracy", "nll", "aurc"):
        assert scores["mine"]["metrics"][metric] == pytest.approx(scores["test"]["metrics"][metric])
    assert scores["mine"]["metrics"]["auroc"] == pytest.approx(0.5, abs=0.01)
    np.savez(path, images=images, labels=rows.labels + 20)
    with pytest.raises(InputError, match="labelled=False"):
        study.run("map", eval_sets=repro.own_images(path))
    scores = study.run("map", eval_sets=repro.own_images(path, labelled=False)).first.scores
    assert "accuracy" not in scores["mine"]["metrics"]


def test_linked_folders_are_read_once_and_no_picture_is_skipped(tmp_path):
    for name in ("scans/a.png", "elsewhere/b.png"):
        (tmp_path / name).parent.mkdir()
        Image.new("L", (9, 9)).save(tmp_path / name)
    (tmp_path / "scans/more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "scans")
    assert repro.own_images(tmp_path / "scans").rows == 2
    for make in (Path.touch, lambda path: path.symlink_to("gone")):
        make(path := tmp_path / "scans" / ("c.heic" if make is Path.touch else "c.png"))
        with pytest.raises(InputError, match=f"Cannot read .*{path.name}"):
            repro.own_images(tmp_path / "scans")
        path.unlink()


@pytest.fixture
def claim(tiny, tmp_path, capsys):
    """The exit status and the output of `repro claims` on one check of the user's."""

    def claim(rule, entries, *runs):
        (tmp_path / "c.toml").write_text(
            f'[X1]\nstatement = "?"\n{rule} = [{{on="mnist", {entries}}}]'
        )
        (profile := tmp_path / "p.toml").write_text(
            f'extends = "{tiny}"\nseeds = [1, 2]\nclaims = "c.toml"'
        )
        for run in runs:
            assert main(["run", *run.split(), "--profile", str(profile)]) == 0
        capsys.readouterr()
        status = main(["claims", "--profile", str(profile), "--dataset", "mnist"])
        out, err = capsys.readouterr()
        return err if status else out[out.index("X1") :]

    return claim


PAIR = 'a="la", b="map", metric="confidence"'


@pytest.mark.parametrize(
    ("rule", "entries", "cause"),
    [
        ("difference", f'{PAIR}, below=0, b_on="cifar10"', "does not read `b_on`"),
        ("difference", f'{PAIR}, below=0, variant="diag"', "does not read `variant`"),
        ("difference", f"{PAIR}, below=0, factor=2", "does not read `factor`"),
        ("level", f"{PAIR}, below=50", "does not read `b`"),
        ("difference", f"{PAIR}, within=90, above=50", "`within` or `above`"),
        ("difference", f"{PAIR}, below=3, null=1", "`null` only where"),
        ("difference", f"{PAIR}, above=-100", "some value misses"),
        ("level", 'a="la", metric="accuracy", above=0.99', "in per cent"),
        ("share", f"{PAIR}, above=50", "`base`"),
        ("level", 'a="la", metric="auroc", set="test", above=50', "test is not an OOD set"),
        ("level", 'a="la", metric="nll", set="fmnist", below=1', "needs labels"),
        ("cost", 'a="la", b="map", metric="nll", below=2', "metric of a cost check"),
        ("cost", 'a="la/grid", b="subspace_la", metric="own_fit", factor=2', "no own_fit time"),
        ("slope", 'a="la", below=0', "convergence"),
        ("instability", 'a="la", above=5, priors=[1]', "cholesky_probe"),
    ],
)
def test_a_claim_that_cannot_be_read_is_refused_with_its_cause(claim, rule, entries, cause):
    assert cause in claim(rule, entries)


@pytest.mark.parametrize(
    ("rule", "entries", "runs"),
    [
        ("level", 'a="la", metric="auroc", set="FMNIST", above=1', ["la"]),
        ("cost", 'a="de", b="map", metric="training", above=2', []),
        ("slope", 'a="mc_dropout/passes_100", below=0', ["mc_dropout/passes_100"]),
    ],
)
def test_a_claim_works_with_every_rule(claim, rule, entries, runs):
    assert claim(rule, entries, *runs).split()[1] == "YES"


def test_a_claims_advice_is_enough_to_test_it(claim):
    entries = 'a="la", metric="aurc", set="Rotated_30", above=1'
    advice = " ".join(claim("level", entries, "la").split()).split("`")[1]
    assert claim("level", entries, advice.removeprefix("repro run ")).split()[1] == "YES"


def test_a_claim_on_a_users_data_set_needs_no_option(table, tiny, tmp_path, capsys):
    repro.register_dataset("cells", *table())
    rule = 'level = [{on="cells", a="map", metric="accuracy", above=10}]'
    (tmp_path / "c.toml").write_text(f'[X1]\nstatement = "?"\n{rule}')
    text = f'extends = "{tiny}"\nclaims = "c.toml"\n[cells.map]\nepochs = 2'
    (profile := tmp_path / "p.toml").write_text(text)
    repro.run("map", "cells", profile)
    assert main(["claims", "--profile", str(profile)]) == 0
    assert capsys.readouterr().out.partition("X1")[2].split()[0] == "YES"
