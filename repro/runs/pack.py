"""Put a store's runs into a pack, for another machine to merge."""

from __future__ import annotations

import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from repro.core.errors import InputError
from repro.core.hashing import file_digest
from repro.core.progress import warn
from repro.runs.parts import write_parts
from repro.runs.record import Record
from repro.runs.store import RECORD, Store


def pack(
    store: Store,
    path: Path,
    only: Sequence[str] = (),
    weights: bool = False,
    part_bytes: int | None = None,
) -> tuple[int, list[Path]]:
    """Returns the number of records, and the files written. Published runs need not travel."""
    records = _chosen(store, only)
    with tempfile.TemporaryFile() as archive:
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as files:
            for key, record in records.items():
                files.writestr(f"runs/{key}/{RECORD}", record.to_bytes())
                for file in _tensor_files(store.root / "runs" / key, record, weights):
                    # Floats hardly shrink.
                    files.write(file, f"runs/{key}/{file.name}", zipfile.ZIP_STORED)
        return len(records), write_parts(archive, path, part_bytes)


def _chosen(store: Store, patterns: Sequence[str]) -> dict[str, Record]:
    """The runs whose keys match, and all that they build on."""
    records = {}
    for record in store.own_records():
        if not (fault := record.key_fault()):
            records[record.key] = record
        elif not patterns or any(fnmatchcase(record.key, pattern) for pattern in patterns):
            warn(f"{record.key} is left out: {fault}.")
    if not records:
        raise InputError(f"{store.root} holds no finished run. Compute some, or set REPRO_STORE.")
    waiting = [] if patterns else list(records)
    for pattern in patterns:
        if not (matching := [key for key in records if fnmatchcase(key, pattern)]):
            raise InputError(f"No key in the store matches {pattern!r}. See `repro records`.")
        waiting += matching
    chosen = set()
    while waiting:
        chosen.add(key := waiting.pop())
        waiting += records[key].parents.keys() & records.keys() - chosen
    return {key: record for key, record in records.items() if key in chosen}


def _tensor_files(folder: Path, record: Record, weights: bool) -> Iterator[Path]:
    """With MAP's logits, a temperature or an ensemble needs no weights."""
    if not record.parents:
        yield from sorted(folder.glob(f"{record.digest}-logits-*.safetensors"))
    state = folder / f"{record.digest}-state.safetensors"
    if weights and state.exists():
        if file_digest(state) == record.weights_sha256:
            yield state
        else:
            warn(f"{state} is damaged, so it is left out.")
