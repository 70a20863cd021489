"""A study does what it can without some of its data or a pretrained network."""

import socket
import time

import pytest

import repro
from repro.core.errors import DataError, RunError
from repro.data import pretrained
from repro.runs import runner

FEW = {"data": {"train_rows": 8, "validation_rows": 8, "test_rows": 8}, "map.epochs": 1}


def requests(study):
    return [
        request
        for dataset, run in (("civilcomments", "map"), ("civilcomments", "la"), ("mnist", "map"))
        for request in study.requests_for(dataset, run, (1,), [], {})
    ]


@pytest.mark.parametrize("absent", ["the comments", "the network"])
def test_the_rest_is_named_before_any_run_and_the_others_are_done(
    absent, request, made_up_images, tmp_path, monkeypatch, capsys
):
    if absent == "the network":
        request.getfixturevalue("made_up_comments")
        (tmp_path / "empty").mkdir()
        monkeypatch.setenv("REPRO_DISTILBERT", str(tmp_path / "empty"))
    cause = "REPRO_DISTILBERT" if absent == "the network" else "Cannot download civilcomments"
    study, said, execute = repro.Study("paper", device="cpu", overrides=FEW), [], runner.execute
    monkeypatch.setattr(
        runner, "execute", lambda *a: (said.append(capsys.readouterr()), execute(*a))
    )
    with pytest.raises(RunError, match=cause):
        study.fulfil(requests(study))
    assert said[0].err.count(cause) == 1 and "Going on without 2 runs" in said[0].err
    assert study.recorded(requests(study)).datasets == ["mnist"]
    with pytest.raises(DataError, match=cause):
        study.fulfil(requests(study))


def test_an_unreachable_hub_is_not_tried_again(monkeypatch):
    def refuse(*_, **__):
        raise ConnectionRefusedError

    waits = []
    monkeypatch.setenv("REPRO_DISTILBERT", "nobody/nothing")
    monkeypatch.setattr(socket, "create_connection", refuse)
    monkeypatch.setattr(time, "sleep", waits.append)
    with pytest.raises(DataError, match="Cannot load nobody/nothing"):
        pretrained.fetch_model()
    assert not waits
