"""Specs, profiles, settings and results, through the public interface."""

import json
import subprocess
import sys

import pytest
import torch

import repro
from repro.core.errors import InputError, RunError
from repro.runs import estimate
from repro.runs.profiles import parse_seeds
from repro.runs.profiles.resolve import parse_overrides
from repro.runs.store import Store


def spec(run, dataset="mnist", profile="published", overrides=None, **settings):
    study = repro.Study(profile, datasets=dataset, overrides=overrides)
    return study.requests_for(dataset, run, study.seeds, [], settings)[0].spec


def numbers(results):
    return results.table[~results.table.metric.str.endswith("seconds")].value.tolist()


@pytest.mark.parametrize(
    ("run", "dataset", "key"),
    [
        ("map", "mnist", "map-9d3a8dc700673d53"),
        ("la_star", "mnist", "la_star-382d8c3ee15cc0e7"),
        ("de", "mnist", "de-eb6c9622c7f17d2a"),
        ("swag", "cifar10", "swag-04d5145175e7eaeb"),
        ("la/full", "civilcomments", "la-99c3333bc8929320"),
    ],
)
def test_keys_stay_where_the_published_records_are(run, dataset, key):
    assert spec(run, dataset).key == key


def test_a_key_follows_what_decides_the_fit_and_nothing_else():
    assert spec("la").key == spec("la", profile="paper").key
    assert spec("la").key == spec("la", overrides={"data.ood": "kmnist", "data.test_rows": 9}).key
    assert spec("map", lr=1e-3).key == spec("map", lr="1e-3").key == spec("map", epochs="100").key
    changes = [{}, {"epochs": 3}, {"link": "mc"}, {"data.validation_rows": 9}]
    assert len({spec("la", **change).key for change in changes}) == len(changes)


def test_settings_reach_the_run_that_has_them_in_order_of_precedence():
    swag = spec("swag", overrides={"swag.epochs": 3, "map.epochs": 7, "swag.samples": 4}, samples=5)
    assert [s.settings.get("epochs") for s in swag.lineage()] == [7, 3, None]
    assert swag.settings["samples"] == 5
    assert spec("vb/blog", overrides="all.epochs=2").settings["epochs"] == 2
    assert spec("map", overrides={"la.epochs": 3}).settings["epochs"] == 100


def test_no_two_ensembles_share_a_network():
    study = repro.Study("published")
    ensembles = [r.spec for r in study.requests_for("mnist", "de", study.seeds, [], {})]
    assert len({member.key for each in ensembles for member in each.parents}) == 25
    assert ensembles[0].parents[0].key == spec("map").key
    (pooled,) = study.requests_for("cifar10", "de", study.seeds, [], {})
    assert sorted(member.seed for member in pooled.spec.parents) == sorted(study.seeds)


@pytest.mark.parametrize("seeds", [None, [8, 7], [7]])
@pytest.mark.parametrize("run", ["temperature", "leverage"])
def test_a_control_is_matched_to_the_pooled_ensemble_that_the_study_shows(run, seeds):
    study = repro.Study("evidence", seeds)
    (pooled,) = study.requests_for("cifar10", "de", study.seeds, [], {})
    controls = study.requests_for("cifar10", run, study.seeds, [], {"target": "de"})
    assert [each.spec.parents[0].seed for each in controls] == list(study.seeds)
    assert {each.spec.parents[1].key for each in controls} == {pooled.spec.key}


@pytest.mark.parametrize("given", ["7,8", "[7, 8]", "7 8", [7, 8], (7.0, "8"), range(7, 9)])
def test_seeds_as_papermill_delivers_them(given):
    assert parse_seeds(given) == (7, 8)
    assert parse_seeds(7) == parse_seeds("7") == (7,)


@pytest.mark.parametrize(
    "given",
    [{"map.lr": 1e-2}, {"map": {"lr": "1e-2"}}, '{"map.lr": 1e-2}', "map.lr: 1e-2", "map.lr=0.01"],
)
def test_overrides_in_every_form(given):
    assert spec("map", overrides=given).settings["lr"] == 0.01


def test_several_overrides_in_one_string():
    assert parse_overrides("a.b=1,2, c.d=x") == {"a.b": "1,2", "c.d": "x"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "lastar"}, "Did you mean 'la_star'"),
        ({"profile": "quik"}, "Did you mean 'quick'"),
        ({"profile": "absent.toml"}, "no profile file"),
        ({"dataset": "mnst"}, "Did you mean 'mnist'"),
        ({"dataset": "cifar10"}, "has no cifar10"),
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"variant": "dag"}, "Did you mean 'diag'"),
        ({"structure": "kronecker"}, "one of diag, kron, full"),
        ({"eval_sets": "fmist"}, "Did you mean 'fmnist'"),
        ({"model": "wrn-11-1"}, "depth is 10, 16"),
        ({"model": "distilbert"}, "cannot read mnist"),
        ({"overrides": {"map.epoch": 1}}, "Did you mean 'epochs'"),
        ({"overrides": {"mpa.epochs": 1}}, "Did you mean 'map'"),
        ({"overrides": {"epochs": 1}}, "names its method"),
        ({"overrides": "{oops"}, "Overrides look like"),
        ({"overrides": {"data.train_rows": 10**6}}, "has 3,500 rows"),
        ({"seeds": [1, 1]}, "twice"),
        ({"seeds": -1}, "from 0"),
        ({"seeds": 1.5}, "whole number"),
        ({"seeds": []}, "from 1 to"),
        ({"seeds": ""}, "from 1 to"),
        ({"seeds": range(10**12)}, "from 1 to"),
        ({"epochs": 0}, "from 1 to"),
        ({"epochs": True}, "whole number"),
        ({"lr": "nan"}, "must be a number"),
        ({"device": "cuda:99"}, "no device"),
        ({"workers": 0}, "from 1 to"),
        ({"recompute": "maybe"}, "true or false"),
        ({"method": "swag", "snapshots": 999}, "do not fit"),
        ({"method": "subspace_la", "rank": 30}, "allow a rank"),
        ({"method": "mc_dropout", "dropout": 0}, "above 0"),
    ],
)
def test_bad_input_fails_before_any_training(arguments, message, tmp_path):
    with pytest.raises(InputError, match=message):
        repro.run(**{"method": "la", "profile": "quick", **arguments})
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_profile_however_it_is_saved(tmp_path, encoding):
    path = tmp_path / "mön profil.toml"
    path.write_bytes('# café\r\nExtends = "Quick"\r\n[MNIST.map]\r\nLR = 1e-2\r\n'.encode(encoding))
    assert spec("map", profile=path).key == spec("map", profile="quick", lr=0.01).key


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[mnist.map]\nlr = 0,01", "decimal point"),
        ("[mnist.map]\nepoch = 1", "Did you mean 'epochs'"),
        ("[mnist.mpa]\nepochs = 1", "Did you mean 'map'"),
        ("seed = 3", "Did you mean 'seeds'"),
        ("[mnist]\nmap = 3", "must be a table"),
        ("mnist = 3", "belongs in a table"),
    ],
)
def test_a_faulty_profile_is_explained(tmp_path, text, message):
    (tmp_path / "p.toml").write_text(f'extends = "quick"\n{text}')
    with pytest.raises(InputError, match=message):
        repro.Study(tmp_path / "p.toml")


def test_a_second_call_trains_nothing_and_an_empty_store_gives_the_same(tiny, tmp_path, capsys):
    first = repro.run("la", profile=tiny, seeds=[7, 8], device="cpu")
    assert "takes about" in capsys.readouterr().err
    second = repro.run("la", profile=tiny, seeds="7,8")
    assert capsys.readouterr().err == ""
    assert [r.computed for r in [*first, *second]] == [True, True, False, False]
    elsewhere = repro.Study(tiny, [7, 8], device="cpu", store=Store(tmp_path / "other")).run("la")
    assert numbers(first) == numbers(second) == numbers(elsewhere)
    assert len(set(first.values("la", "confidence").values())) == 2


def test_recompute_trains_once_per_study(tiny):
    before = repro.run("la", profile=tiny).first.record
    study = repro.Study(tiny, recompute=True)
    dates = [study.run("la").first.record.provenance["date"] for _ in range(2)]
    assert before.provenance["date"] < dates[0] == dates[1]


def test_the_tidy_table_and_its_summary(tiny):
    results = repro.run("map", profile=tiny, seeds=[1, 2, 3], epochs=1)
    table = results.table
    assert list(table) == ["dataset", "method", "variant", "seed", "eval_set", "metric", "value"]
    assert set(table.variant) == {"epochs=1"} and set(table.eval_set) == {"test", "fmnist"}
    values = table[table.metric == "auroc"].value
    row = results.summary().query("metric == 'auroc' and eval_set == 'ood_mean'").iloc[0]
    assert (row["mean"], row.stderr, row.n) == pytest.approx(
        (values.mean(), values.std() / 3**0.5, 3)
    )
    assert repro.run("map", profile=tiny, seeds=1, epochs=1).summary().stderr.isna().all()


def test_a_run_leaves_the_callers_random_state_alone(study):
    state = torch.get_rng_state()
    study.run("map")
    assert torch.equal(state, torch.get_rng_state())


def test_rows_from_different_data_never_share_a_table(study):
    with pytest.raises(InputError, match="different data"):
        study.run("map") + study.run("map", **{"data.train_rows": 128})


def test_a_notebook_method_follows_edits_to_its_helpers(study):
    power = {"value": 1.0}

    class Sharpened(repro.Method, name="sharpened"):
        def predict(self, run, split):
            return (power["value"] * run.parent.logits(split)).softmax(1)

    plain = study.run("map").values("map", "confidence")[1]
    assert study.run("sharpened").values("sharpened", "confidence")[1] == pytest.approx(plain)
    power["value"] = 3.0
    assert study.run(Sharpened).values("sharpened", "confidence")[1] > plain + 0.05
    assert [path.name[:3] for path in (study.store.root / "runs").iterdir()] == ["map"]


def test_a_notebook_method_that_returns_logits_is_told_so(study):
    class Raw(repro.Method, name="raw"):
        def predict(self, run, split):
            return run.parent.logits(split)

    with pytest.raises(RunError, match="look like logits"):
        study.run("raw")


@pytest.mark.parametrize("method", ["la", "vb", "swag"])
def test_a_users_network_runs_and_is_not_stored(study, method):
    nn = torch.nn
    repro.register_model(
        "mine", lambda: nn.Sequential(nn.Flatten(), nn.Linear(784, 16), nn.Linear(16, 10))
    )
    assert study.run(method, model="mine").first.scores["test"]["metrics"]["accuracy"] > 0.15
    assert not (study.store.root / "runs").exists()


def test_a_misspelt_notebook_parameter_is_an_error():
    with pytest.raises(InputError, match="Did you mean 'seeds'"):
        repro.Study.from_parameters({"In": ["", '# Parameters\nprofile = "quick"\nsead = 1\n']})


def test_a_recorded_result_and_the_help_need_no_torch(tiny):
    repro.run("la_star", profile=tiny)
    code = (
        "import sys, json, repro, repro.cli; repro.cli.build_parser().format_help();"
        f"repro.run('la_star', profile={str(tiny)!r}).summary();"
        "print(json.dumps(list(sys.modules)))"
    )
    modules = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert "pandas" in modules and "torch" not in modules


def test_a_run_that_was_only_a_parent_does_not_empty_the_ood_mean(study):
    study.run("swag")
    results = study.recorded(study.requests("swag_covariance"))
    assert results.runs == ["swag"] and results.ood_sets("mnist") == ["fmnist"]


def test_a_run_with_settings_answers_to_its_methods_name(study):
    results = study.run("la", epochs=1) + study.run("map", epochs=1)
    assert "epochs=1" in results.predictions("la").origin and results.network("map")
    assert results.values("la", "auroc") == results.values("la/epochs=1", "auroc")
    assert "is" in repr(repro.report.compare(results, "la", "map"))
    assert study.run("la", variant="diag").predictions("la").origin.startswith("LA (diag)")
    with pytest.raises(InputError, match="Unknown run 'la'"):
        (results + study.run("la", epochs=3)).predictions("la")


def test_a_single_run_keeps_to_its_seed_limit_unless_seeds_are_named():
    def seeds(**given):
        study = repro.Study("evidence", **given)
        return [
            request.spec.seed for request in study.requests_for_run("cifar10", "la/diag", [], {})
        ]

    assert seeds() == [6] and seeds(seeds="6,12") == [6, 12]


def test_a_profile_that_was_copied_from_a_web_page(tmp_path):
    (tmp_path / "p.toml").write_text('extends\xa0=\xa0"quick"', encoding="utf-8")
    assert spec("map", profile=tmp_path / "p.toml").key == spec("map", profile="quick").key


def test_results_answer_what_they_hold_and_name_what_they_do_not(study):
    results = study.run("snapshot") + study.run("vb") + study.run("csghmc")
    assert results.values("vb", "accuracy") == results.values("vb", "accuracy", "test") != {}
    assert results.network("snapshot")(torch.zeros(1, 1, 28, 28)).shape == (1, 10)
    for run in ("vb", "csghmc"):
        with pytest.raises(repro.ReproError, match=r"keeps no single network\.$"):
            results.network(run)
    with pytest.raises(InputError, match="vb"):
        results.standing_of("vbb")


def test_a_resumed_run_of_several_tasks_has_a_share_left(study, interrupt):
    interrupt(study, "continual", epochs=3)
    (request,) = study.requests_for("mnist", "continual", (1,), [], {})
    assert estimate._share_left(request.spec, study.store) == 0.5
