import os
import subprocess
import sys

import pytest
import torch

import repro
from repro.training.device import tuned_for


def denormals_made():
    """Enough values for every thread to get some. As integers, no mode reads them as 0."""
    return int((torch.full((2**18,), 1e-30) * 1e-10).view(torch.int32).count_nonzero())


def test_threads_that_already_ran_flush_too_and_the_callers_mode_comes_back():
    torch.set_num_threads(3)
    try:
        assert denormals_made() == 2**18
        with tuned_for(torch.device("cpu")):
            with tuned_for(torch.device("cpu")):
                assert denormals_made() == 0
            assert denormals_made() == 0
        assert denormals_made() == 2**18
    finally:
        torch.set_num_threads(1)


def test_fits_and_predictions_flush(study):
    seen = []

    class Probe(repro.Method, name="probe"):
        def fit(self, run):
            seen.append(denormals_made())

        def predict(self, run, split):
            seen.append(denormals_made())
            return run.parent.predict(split)

    study.run("probe")
    assert len(seen) > 1 and not any(seen)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads GNU OpenMP's report")
def test_idle_threads_hardly_spin_unless_the_user_says_so():
    def run(code, **variables):
        inherited = {k: v for k, v in os.environ.items() if "OMP_" not in k}
        command = [sys.executable, "-c", f"import os, repro; {code}"]
        return subprocess.run(command, env=inherited | variables, capture_output=True, text=True)

    assert "GOMP_SPINCOUNT = '1000'" in run("import torch", OMP_DISPLAY_ENV="verbose").stderr
    shown = "print(os.environ['OMP_WAIT_POLICY'], 'GOMP_SPINCOUNT' in os.environ)"
    assert run(shown, OMP_WAIT_POLICY="ACTIVE").stdout == "ACTIVE False\n"
