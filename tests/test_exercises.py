import numpy as np
import pytest

from repro.course.exercises import EXERCISES, check, feedback


@pytest.mark.parametrize("name", EXERCISES)
def test_each_known_mistake_gets_its_own_hint(name):
    exercise = EXERCISES[name]
    assert feedback(name, exercise.answer) is None
    for hint, mistake in exercise.mistakes.items():
        assert feedback(name, mistake) == hint


def test_other_wrong_answers_get_useful_feedback():
    assert "Not attempted" in feedback("nll", lambda p, y: None)
    assert "ZeroDivisionError" in feedback("nll", lambda p, y: 1 / 0)
    assert "shape ()" in feedback("nll", lambda p, y: p)
    assert "sign" in feedback("nll", lambda p, y: np.log(p[range(4), y]).mean())
    with pytest.raises(AssertionError, match="expected"):
        check("nll", lambda p, y: 17, strict=True)
