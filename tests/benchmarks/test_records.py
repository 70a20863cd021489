import shutil

import pytest

from repro.benchmarks import run_suite
from repro.benchmarks.julia import compare_with_julia
from repro.report.benchmarks import as_text, speed_rows
from repro.runs.record import read_json


def test_ratios_are_paired_and_misses_are_named():
    rows = {
        "a": {"work": "a", "target": 5, "baseline": [8, 20, 12], "ours": [2, 4, 4]},
        "b": {"work": "b", "at_most": 0.2, "baseline": [10], "ours": [1]},
    }
    first, second = speed_rows({"rows": rows})[1]
    assert first[3:] == ["4× (3 to 5)", "5×", "missed"] and second[5] == "met"


def test_a_measurement_is_saved_with_its_machine(tmp_path):
    record = run_suite("speed", ["mc_dropout"], 1, tmp_path / "speed.json")
    assert "MC Dropout" in as_text("speed", record)
    record = read_json(tmp_path / "speed.json")
    assert len(record["rows"]["mc_dropout"]["ours"]) == 1 and record["provenance"]["cores"]


@pytest.mark.skipif(not shutil.which("julia"), reason="Julia is not on the PATH")
@pytest.mark.parametrize("method", ["la", "la_star"])
def test_julia_agrees_to_one_in_a_million(study, method):
    assert compare_with_julia(study, method)["difference"] < 1e-6
