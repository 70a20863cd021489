"""The list of records says which runs have weights."""

from repro.runs.listing import list_runs
from repro.runs.store import PUBLISHED, Store


def test_a_published_run_has_weights_if_a_file_of_any_size_holds_them():
    listed = list_runs(Store(PUBLISHED, None)).query("weights == 'yes'")
    files = list(PUBLISHED.glob("runs/*/*state.safetensors"))
    assert set(listed.key) == {path.parent.name for path in files}
    assert any(path.stat().st_size > 10e6 for path in files)
