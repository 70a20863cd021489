import math
from types import SimpleNamespace

import pytest

import repro
from repro import report
from repro.chapters.csghmc import against_the_paper, restart_rises
from repro.chapters.swag import one_way_share
from repro.course import readings
from repro.runs.results import Results


class Runs(list):
    first = property(lambda self: self[0])


def facts_with(*notes, **settings):
    """One seed for each dictionary of notes."""
    spec = SimpleNamespace(settings=settings)
    runs = Runs(SimpleNamespace(record=SimpleNamespace(notes=n), spec=spec) for n in notes)
    return SimpleNamespace(results=SimpleNamespace(select=lambda run: runs))


@pytest.mark.parametrize(
    ("places", "share"), [([0, 1, 2, 3, 4], 100), ([4, 3, 2, 1, 0], 100), ([0, 1, 0, 1, 0], 50)]
)
def test_a_drift_in_either_direction_is_told_from_a_wander(places, share):
    path = [[place, 0] for place in places]
    assert one_way_share(facts_with({"trajectory": path})) == share


def test_restarts_are_read_from_the_mean_curve_and_only_at_whole_epochs():
    curves = [{"curve": {"loss": loss}} for loss in ([9, 1, 5, 2, 1, 0], [9, 1, 3, 2, 1, 1])]
    assert restart_rises(facts_with(*curves, cycles=3)) == [3, -1]
    assert restart_rises(facts_with(*curves, cycles=4)) == []
    assert readings.final_loss(facts_with(*curves), "csghmc") == 0.5


def test_without_runs_no_reading_can_support_a_passage():
    facts = report.Facts(repro.Study(), results=Results())
    for read in (readings.nearly_certain, readings.seed_range, readings.final_loss):
        assert math.isnan(read(facts, "map"))
    assert math.isnan(one_way_share(facts))
    assert math.isnan(readings.setting(facts, "csghmc", "temperature"))
    assert restart_rises(facts) == against_the_paper(facts, "csghmc") == []
