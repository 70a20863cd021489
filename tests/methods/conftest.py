import pytest
import torch

from repro.runs.stored_run import StoredRun


@pytest.fixture
def fitted(study):
    """Run a method under the tiny profile, and open it again from the store."""

    def fitted(method, **settings):
        return StoredRun(study.run(method, **settings).first.spec, torch.device("cpu"), study.store)

    return fitted
