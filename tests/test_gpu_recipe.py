"""The manual's recipe for a GPU, followed on a CPU that has none of the book's packages."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

import repro

pytestmark = pytest.mark.slow
CHECKOUT = Path(__file__).parents[1]
SCIENTIFIC = ("torch", "torchvision", "scipy", "pandas", "tqdm", "safetensors", "pytest", "numba")
MADE_UP = ("cifar10_train", "cifar10_test", "cifar100_test")
FEW_STEPS = (
    *("data.train_rows=8", "data.validation_rows=8", "data.test_rows=8", "all.model=wrn-10-1"),
    *("all.epochs=1", "all.batch_size=4", "all.samples=2", "all.n_mc=2", "swa.snapshots=2"),
    *("csghmc.cycles=1", "csghmc.samples_per_cycle=1", "de.members=2"),
)


def manual_lines(start):
    manual = (CHECKOUT / "book/manual/pooling.md").read_text(encoding="utf-8")
    return [shlex.split(line) for line in re.findall(rf"^{start}.*", manual, re.MULTILINE)]


def with_requirements(names, found):
    for name in names:
        if name not in found:
            found[name] = metadata.distribution(name)
            needs = map(Requirement, found[name].requires or [])
            plain = (n.name for n in needs if not n.marker or n.marker.evaluate({"extra": ""}))
            with_requirements(plain, found)
    return found


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=CHECKOUT, text=True)
    for name in filter(None, tracked.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, folder / name)
    return folder


@pytest.fixture
def python(clone, tmp_path):
    """Runs in the clone, with the scientific packages and the few that the manual adds."""
    venv.create(tmp_path / "venv", symlinks=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": tmp_path / "venv"}))
    (added,) = (line[3:] for line in manual_lines("pip install --no-deps"))
    distributions = [
        *with_requirements(SCIENTIFIC, {}).values(),
        *map(metadata.distribution, added),
    ]
    for distribution in distributions:
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(distribution.locate_file(top))

    def run(*arguments, **variables):
        command = [tmp_path / "venv/bin/python", *arguments]
        environment = os.environ | {"PYTHONPATH": ""} | variables
        done = subprocess.run(command, cwd=clone, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-3000:]
        return done.stdout

    return run


def test_the_install_finds_every_shipped_network(clone, tmp_path):
    ((_, *install),) = manual_lines("pip install -c")
    options = ["--no-deps", "--quiet", "--target", tmp_path / "site"]
    subprocess.run([sys.executable, "-m", "pip", *install, *options], cwd=clone, check=True)
    script = (
        "import site, sys; before = len(sys.path); site.addsitedir(sys.argv[1]);"
        "sys.path = sys.path[before:] + sys.path[:before]; import repro;"
        "study = repro.Study('evidence', datasets='cifar10');"
        "tasks = study.plan(study.requests());"
        "networks = [task for task in tasks if task.spec.method.name in ('map', 'swag')];"
        "print(repro.__file__, *{task.is_for_refit for task in networks}, sep='\\n')"
    )
    command = [sys.executable, "-c", script, tmp_path / "site"]
    package, *are_refits = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    assert not Path(package).is_relative_to(CHECKOUT)
    assert are_refits == ["False"]


def test_a_study_is_packed_and_merged_without_the_books_packages(python, tmp_path):
    random = np.random.default_rng(0)
    for name in MADE_UP:
        images = random.integers(0, 256, (16, 32, 32, 3), dtype=np.uint8)
        np.savez(tmp_path / "data" / name, images=images, labels=random.integers(0, 10, 16))
    (driver := tmp_path / "driver.py").write_text(
        "import dataclasses, runpy, sys; sys.path.insert(0, '')\n"
        "import repro.data.catalog\n"
        "from repro.data.sources import SOURCES\n"
        f"for name in {MADE_UP}:\n"
        "    SOURCES[name] = dataclasses.replace(SOURCES[name], rows=16, fingerprint='')\n"
        "runpy.run_module('repro', run_name='__main__')"
    )
    study, pack = (line[3:] for line in manual_lines("python -m repro"))
    few = ["--seeds=6", *(f"--set={each}" for each in FEW_STEPS)]
    said = python(driver, study[0], "table1", "swag_batchnorm", *study[1:], *few)
    assert said == "12 results are on record.\n"
    python(driver, *pack[:-1], tmp_path / "evidence.pack")
    said = python(driver, "merge", tmp_path / "evidence.pack", REPRO_STORE=tmp_path / "theirs")
    assert said == f"{len(repro.Study().store.own_records())} records new.\n"


def test_the_gpu_tests_need_none_of_the_books_packages(python):
    collected = python(
        "-m", "pytest", "-m", "gpu", "--collect-only", "-q", "-p", "no:cacheprovider"
    )
    assert "test_gpu.py::" in collected and "test_image_specs_run_on_the_gpu[mnist]" in collected
