"""Records travel between stores whole, or not at all."""

import errno
import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile

import pandas as pd
import pytest
import torch

import repro
from repro.cli import main
from repro.core.errors import ReproError
from repro.core.files import PUBLISHED
from repro.runs import parts
from repro.runs.merge import Outcome, merge
from repro.runs.pack import pack
from repro.runs.store import Store


def contents(store):
    return {path: path.read_bytes() for path in store.root.glob("runs/*/*")}


def reasons(study, run):
    tasks = study.plan(study.requests_for("mnist", run, study.seeds, [], {}))
    return {task.spec.method.name: task.reason for task in tasks}


@pytest.fixture
def theirs(tiny, tmp_path):
    return repro.Study(tiny, device="cpu", store=Store(tmp_path / "theirs"))


@pytest.fixture
def packed(study, tmp_path):
    study.run("map"), study.run("la_star")
    return pack(study.store, tmp_path / "my runs.pack")[1][0]


def test_merged_records_give_the_same_table_and_controls_need_no_weights(study, theirs, packed):
    assert {k: len(v) for k, v in merge([packed], theirs.store).items()} == {Outcome.NEW: 2}
    assert reasons(theirs, "la_star") == {}
    assert theirs.run("la_star").table.equals(study.run("la_star").table)
    assert reasons(theirs, "temperature/matched") == {"temperature": "not on record"}
    ours, matched = (s.run("temperature", variant="matched").first for s in (study, theirs))
    assert matched.scores["fmnist"]["metrics"] == ours.scores["fmnist"]["metrics"]
    assert reasons(theirs, "la")["map"] == "its weights are not on this machine"


def test_a_second_merge_adds_only_what_is_new(study, theirs, packed, tmp_path):
    merge([packed], theirs.store)
    before = contents(theirs.store)
    assert list(merge([packed, packed], theirs.store)) == [Outcome.KNOWN]
    assert contents(theirs.store) == before

    study.run("map", eval_sets="rotated_90")
    count, paths = pack(study.store, tmp_path / "more", only=["map-*"], weights=True)
    assert count == 1 and list(merge(paths, theirs.store)) == [Outcome.EXTENDED]
    assert reasons(theirs, "la") == {"la": "not on record"}
    assert not theirs.run("map", eval_sets="rotated_90").first.computed


def test_parts_fit_their_size_and_join_in_any_order(study, theirs, packed, tmp_path):
    count, paths = pack(study.store, tmp_path / "p", ["la_star-*"], True, parts.parse_size("2 MiB"))
    assert count == 2 and [path.name for path in paths] == ["p.001", "p.002", "p.003"]
    assert max(path.stat().st_size for path in paths) == 2**21
    with pytest.raises(ReproError, match=r"p\.001 is one of 3 parts, and part 2 is not"):
        merge(paths[::2], theirs.store)
    merge([paths[2], paths[0].rename(tmp_path / "renamed"), paths[1]], theirs.store)
    assert all(theirs.store.weights(r.spec, r.record) for r in study.run("la_star"))


def test_another_fit_of_a_run_is_named_and_replaced_only_when_asked(theirs, packed, monkeypatch):
    seed = torch.manual_seed
    monkeypatch.setattr(torch, "manual_seed", lambda value: seed(value + 1))  # other hardware
    own = theirs.run("map").first.record
    before = contents(theirs.store)
    outcomes = merge([packed], theirs.store)
    assert outcomes[Outcome.CONFLICTING] == [own.key] and len(outcomes[Outcome.ORPHANED]) == 1
    assert contents(theirs.store) == before
    assert merge([packed], theirs.store, replace=True)[Outcome.REPLACED] == [own.key]
    assert theirs.run("la_star").first.lineage[own.key].digest != own.digest
    assert not list(theirs.store.root.glob(f"runs/*/{own.digest}*"))


def repacked(change):
    """A pack whose checksums are right, with other contents."""

    def spoil(path):
        with zipfile.ZipFile(path) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
        name = next(name for name in files if "map-" in name and name.endswith("json"))
        record = json.loads(files[name])
        extra = change(record, name) or {}
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for entry, content in (files | {name: json.dumps(record)} | extra).items():
                archive.writestr(entry, content)
        path.unlink()
        parts.write_parts(buffer, path, None)

    return spoil


def rewritten(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


def other_weights(record, name):
    digest = repro.core.hashing.digest(record["weights_sha256"], record["parents"])
    return {name.replace("record.json", f"{digest}-state.safetensors"): "other"}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (rewritten(lambda b: b[:-1]), "damaged or cut short"),
        (rewritten(lambda b: b[:100]), "damaged or cut short"),
        (rewritten(lambda b: b[:999] + bytes([b[999] ^ 1]) + b[1000:]), "damaged"),
        (rewritten(lambda b: b.replace(b"\n", b"\r\n")), "damaged"),
        (rewritten(lambda b: b""), "is not a pack"),
        (rewritten(lambda b: b[parts.HEADER_BYTES :]), "is not a pack"),
        (rewritten(lambda b: b.replace(b'"format": 1', b'"format": 2', 1)), "Upgrade repro"),
        (lambda path: path.unlink(), "Check the path"),
        (repacked(lambda r, _: r["spec"].update(seed=2)), "does not match its key"),
        (repacked(lambda r, _: r["spec"]["settings"].update(epochs=100)), "not match its key"),
        (repacked(lambda r, _: r["spec"]["settings"].update(novel=1)), "does not know its"),
        (repacked(lambda r, _: r["spec"].update(version=7)), "version 7 of map"),
        (repacked(lambda r, _: r.update(format=2)), "Upgrade repro"),
        (repacked(lambda r, _: r["validation"]["metrics"].update(confidence=7.5)), "damaged"),
        (repacked(lambda *_: {"../outside": "x"}), "no file of a run"),
        (repacked(lambda _, name: {name.replace("record.json", "../../x"): ""}), "no file of"),
        (repacked(other_weights), "does not belong to its record"),
    ],
)
def test_a_damaged_or_foreign_pack_is_refused_by_name(theirs, packed, tmp_path, spoil, message):
    sound = shutil.copy(packed, tmp_path / "sound")
    spoil(packed)
    with pytest.raises(ReproError, match=message) as refusal:
        merge([sound, packed], theirs.store)
    assert "my runs.pack" in str(refusal.value) and not theirs.store.root.exists()


def test_every_published_record_matches_its_key():
    records = Store(PUBLISHED, None).own_records()
    assert len(records) == len(list(PUBLISHED.glob("runs/*")))
    assert not any(record.key_fault() for record in records)


def test_classmates_pool_their_seeds_by_command(tiny, tmp_path, monkeypatch, capsys, interrupt):
    for seed in "78":
        monkeypatch.setenv("REPRO_STORE", str(tmp_path / f"store {seed}"))
        assert main(["run", "map", "--profile", str(tiny), "--seeds", seed]) == 0
        assert main(["pack", str(tmp_path / seed)]) == 0
    assert main(["pack", str(tmp_path / "7")]) == 1 and "exists" in capsys.readouterr().err
    assert main(["merge", str(tmp_path / "7"), str(tmp_path / "8")]) == 0
    assert capsys.readouterr().out == "1 record new.\n1 record already here.\n"
    assert not any(result.computed for result in repro.run("map", profile=tiny, seeds="7,8"))

    interrupt(repro.Study(tiny, 9), "map", 1, 2)
    assert main(["records", "--csv"]) == 0
    listed = pd.read_csv(io.StringIO(capsys.readouterr().out)).sort_values("seed")
    assert listed.status.tolist() == ["done", "done", "in epoch 2"]
    assert listed.weights.tolist()[:2] == ["no", "yes"] and "epochs=2" in listed.settings.iloc[0]


def test_a_run_of_an_unknown_method_is_named_with_the_fix_unless_it_was_not_asked_for(
    study, tmp_path, monkeypatch, capsys
):
    key = study.run("temperature").first.spec.key
    monkeypatch.delitem(repro.methods.REGISTRY, "temperature")
    capsys.readouterr()
    assert pack(study.store, tmp_path / "some", only=["map-*"])[0] == 1
    assert not capsys.readouterr().err
    assert pack(study.store, tmp_path / "all")[0] == 1
    assert f"{key} is left out" in (said := capsys.readouterr().err) and "--import" in said


def test_a_measure_that_was_added_since_the_last_merge_is_added(study, theirs, packed, tmp_path):
    merge([packed], theirs.store)
    theirs.run("map", eval_sets="rotated_90")  # which is theirs alone, and has to stay
    expected = study.run("la_star", metrics="aurc").values("la_star", "aurc", "test")
    later = pack(study.store, tmp_path / "later")[1]
    assert [key[:7] for key in merge(later, theirs.store)[Outcome.EXTENDED]] == ["la_star"]
    for metric in ("aurc", "adaptive_ece"):  # the second is added to the first
        study.run("la_star", metrics=metric)
        merge(pack(study.store, tmp_path / metric)[1], theirs.store)
    results = theirs.run("la_star", metrics="aurc,adaptive_ece")
    assert results.values("la_star", "aurc", "test") == expected and not results.first.computed
    assert not theirs.plan(theirs.requests_for("mnist", "map", (1,), ["rotated_90"], {}))


@pytest.mark.parametrize("dies_in", ["fsync", "replace"])
def test_a_killed_pack_runs_again_and_leaves_no_partial_file(study, packed, tmp_path, dies_in):
    script = f"""
import os, sys, repro.cli
calls, real = [], os.{dies_in}
os.{dies_in} = lambda *a: os._exit(9) if calls else calls.append(real(*a))
repro.cli.main(sys.argv[1:])
"""
    arguments = ["pack", str(tmp_path / "out" / "p"), "--part-size", "10kB"]
    assert subprocess.run([sys.executable, "-c", script, *arguments]).returncode == 9
    assert list(tmp_path.glob("out/.*.partial"))
    assert main(arguments) == 0
    written = sorted((tmp_path / "out").iterdir())
    assert [path.name for path in written] == [f"p.{n + 1:03}" for n in range(len(written))]
    assert list(merge(written, Store(tmp_path / "theirs"))) == [Outcome.NEW]


@pytest.mark.parametrize("full", ["the folder", "the temporary folder"])
def test_a_full_disk_in_pack_is_explained(packed, tmp_path, monkeypatch, capsys, full):
    calls = []

    def fail_at_second_call(*_, **__):
        calls.append(1)
        if len(calls) > 1:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    arguments = ["pack", str(tmp_path / "out" / "p"), "--part-size", "10kB"]
    with monkeypatch.context() as patch:
        where = (os, "fsync") if full == "the folder" else (zipfile.ZipFile, "writestr")
        patch.setattr(*where, fail_at_second_call)
        assert main(arguments) == 1
    place = tmp_path / "out" / "p.002" if full == "the folder" else tempfile.gettempdir()
    assert f"Cannot write {place}: No space left" in capsys.readouterr().err
    assert not list(tmp_path.glob("out/*")) and main(arguments) == 0
