"""What a store holds, one row for each run."""

from __future__ import annotations

import dataclasses
from pathlib import Path

from repro.core.lazy import pd
from repro.methods import REGISTRY
from repro.runs.record import Record
from repro.runs.store import LARGE_STATE, RECORD, UNSCORED, Store
from repro.training.checkpoint import epochs_done

COLUMNS = ["key", "status", "dataset", "seed", "settings", "sets", "weights", "hardware", "date"]


def list_runs(store: Store) -> pd.DataFrame:
    rows = (_row(store, folder) for folder in sorted(store.root.glob("runs/*-*")))
    return pd.DataFrame([row for row in rows if row], columns=COLUMNS, dtype=object).fillna("")


def _row(store: Store, folder: Path) -> dict[str, object] | None:
    key, record = folder.name, store.own_record(folder.name)
    if record is None:
        if (folder / UNSCORED).exists():
            return {"key": key, "status": "being scored"}
        if epochs := list(map(epochs_done, folder.glob("checkpoint*"))):
            return {"key": key, "status": f"in epoch {max(epochs) + 1}"}
        return {"key": key, "status": "damaged"} if (folder / RECORD).exists() else None
    in_use = store.find_key(key)
    names = (f"runs/{key}/{record.digest}-{name}.safetensors" for name in ("state", LARGE_STATE))
    return {
        "key": key,
        "status": "done" if in_use and in_use.digest == record.digest else "parent replaced",
        "dataset": record.spec["data"]["name"],
        "seed": record.spec["seed"],
        "settings": _changed_settings(record),
        "sets": len(record.evaluations),
        "weights": "yes" if any(map(store.has_file, names)) else "no",
        "hardware": record.provenance["hardware"],
        "date": record.provenance["date"][:10],
    }


def _changed_settings(record: Record) -> str:
    """The record's settings that differ from the method's defaults, as `name=value` words."""
    kind = REGISTRY.get(record.spec["method"])
    defaults = {field.name: field.default for field in dataclasses.fields(kind)} if kind else {}
    return " ".join(
        f"{name}={','.join(map(str, value)) if isinstance(value, list) else value}"
        for name, value in record.spec["settings"].items()
        if (tuple(value) if isinstance(value, list) else value) != defaults.get(name)
    )
