"""Runs on disk: the user's folder, laid over the published records that ship with the package."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Iterator
from pathlib import Path

from repro.errors import StoreError
from repro.files import PUBLISHED, folder_from_environment, write_atomically
from repro.hashing import file_digest
from repro.progress import warn
from repro.runs.record import Record
from repro.spec import Spec

RECORD = "record.json"


class Store:
    """Each run has a folder `runs/KEY`. Its other files carry the fit's digest in their names,
    so writing the record is the one step that swaps an old fit for a new one.

    Runs that use a notebook's code go to `scratch`, which the caller throws away.
    """

    def __init__(
        self,
        root: Path | None = None,
        published: Path | None = PUBLISHED,
        scratch: Path | None = None,
    ) -> None:
        self.root = root or folder_from_environment("REPRO_STORE", "store")
        self.published, self.scratch = published, scratch

    def folder(self, spec: Spec) -> Path:
        """Where new files of this run go."""
        root = self.root if spec.is_stored else self.scratch
        assert root is not None
        return root / "runs" / spec.key

    def _folders(self, spec: Spec) -> list[Path]:
        if not spec.is_stored:
            return [self.folder(spec)] if self.scratch else []
        return [root / "runs" / spec.key for root in (self.root, self.published) if root]

    def find(self, spec: Spec, known: dict[str, Record | None] | None = None) -> Record | None:
        """The record of this spec that was built on the current records of its parents.

        `known` remembers answers across calls.
        """
        known = {} if known is None else known
        if spec.key not in known:
            parents = [self.find(parent, known) for parent in spec.parents]
            wanted = {parent.key: parent.digest for parent in parents if parent}
            records = [
                record
                for folder in self._folders(spec)
                if (record := _read(folder / RECORD))
                and record.parents == wanted
                and all(spec.settings.get(k, v) == v for k, v in record.spec["settings"].items())
            ]
            for other in records[1:]:
                if other.digest == records[0].digest:  # the same fit, scored on other sets
                    records[0].evaluations = other.evaluations | records[0].evaluations
            known[spec.key] = records[0] if records else None
        return known[spec.key]

    def files(self, spec: Spec, record: Record, name: str) -> list[Path]:
        """Where a file of this fit may be; a new one goes to the first."""
        return [folder / f"{record.digest}-{name}.safetensors" for folder in self._folders(spec)]

    def weights(self, spec: Spec, record: Record) -> Path | None:
        """The file of the fit's state, if a whole one is on this machine."""
        for path in self.files(spec, record, "state"):
            if path.exists():
                if file_digest(path) == record.weights_sha256:
                    return path
                warn(f"{path} is damaged, so it will be computed again.")
        return None

    def save(self, spec: Spec, record: Record, weights: bytes | None = None) -> None:
        """Write a record, after its weights if it is a new fit. The caller holds the lock."""
        folder = self.folder(spec)
        if weights is not None:
            assert hashlib.sha256(weights).hexdigest() == record.weights_sha256
            write_atomically(self.files(spec, record, "state")[0], weights)
        write_atomically(folder / RECORD, record.to_bytes())
        if weights is not None:
            for path in folder.iterdir():  # the checkpoint, an older fit, and broken-off writes
                if path.name != RECORD and not path.name.startswith(record.digest):
                    path.unlink(missing_ok=True)

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Make the folder, and explain any failure to write to it."""
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            yield
        except OSError as error:
            raise StoreError(
                f"Cannot write to {self.root}: {error.strerror}. "
                "Point REPRO_STORE at a writable folder."
            ) from error

    @contextlib.contextmanager
    def lock(self, spec: Spec) -> Iterator[None]:
        """The operating system holds the lock, so it ends with the process that took it."""
        from filelock import FileLock, Timeout

        lock = FileLock(self.folder(spec).parent.parent / "locks" / spec.key)
        with self.writing():
            try:
                lock.acquire(blocking=False)
            except Timeout:
                warn(f"Waiting for another process that is computing {spec}.")
                lock.acquire()
        try:
            yield
        finally:
            lock.release()


def _read(path: Path) -> Record | None:
    try:
        return Record.read(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, TypeError):
        warn(f"{path} is damaged, so it will be computed again.")
        return None
