"""Download from the official hosts. Nothing reaches the cache until it is whole."""

from __future__ import annotations

import contextlib
import socket
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from repro.data import mirrors
from repro.data.sources import Source

TIMEOUT_SECONDS = 60
WILDS_FOLDER = "civilcomments_v1.0"
WILDS_FILE = "all_data_with_identities.csv"

_TORCHVISION: dict[str, tuple[str, dict[str, Any]]] = {
    "mnist_train": ("MNIST", {}),
    "mnist_test": ("MNIST", {}),
    "fmnist_test": ("FashionMNIST", {}),
    "fmnist_train": ("FashionMNIST", {}),
    "fmnist_labelled_test": ("FashionMNIST", {}),
    "kmnist_test": ("KMNIST", {}),
    "emnist_letters_test": ("EMNIST", {"split": "letters", "train": False}),
    "emnist_digits_test": ("EMNIST", {"split": "digits", "train": False}),
    "cifar10_train": ("CIFAR10", {}),
    "cifar10_test": ("CIFAR10", {}),
    "cifar100_test": ("CIFAR100", {}),
    "svhn_test": ("SVHN", {"split": "test"}),
}


Fetch = Callable[[Source, Path], None]


def hosts(source: Source) -> list[Fetch]:
    """The ways to fetch it, the official one first."""
    official = [_from_torchvision] * (source.name in _TORCHVISION)
    official += [_from_wilds] * source.name.startswith("civilcomments")
    return [*official, *[_from_mirror] * (source.name in mirrors.FILES)]


@contextlib.contextmanager
def turn_to_download(folder: Path) -> Iterator[None]:
    """Wait until no other process is downloading into the folder."""
    from filelock import FileLock

    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.parent / "download.lock"):
        yield


def download(source: Source, fetch: Fetch, folder: Path) -> list[Path]:
    """Fetch into a scratch folder, and move the files into `folder` once all have arrived."""
    print(f"Downloading {source.name} ...", file=sys.stderr)
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder.parent)))
        stack.enter_context(contextlib.redirect_stdout(sys.stderr))
        stack.callback(socket.setdefaulttimeout, socket.getdefaulttimeout())
        socket.setdefaulttimeout(TIMEOUT_SECONDS)
        fetch(source, scratch)
        names = [path.relative_to(scratch) for path in scratch.rglob("*") if path.is_file()]
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).replace(folder / name)
    return [folder / name for name in names]


def _from_torchvision(source: Source, scratch: Path) -> None:
    import http.client

    from torchvision import datasets

    name, options = _TORCHVISION[source.name]
    kind = getattr(datasets, name)
    try:
        kind(scratch, download=True, **options)
    except (OSError, RuntimeError, http.client.HTTPException) as error:
        address = kind.split_list["test"][0] if name == "SVHN" else getattr(kind, "url", None)
        cause = str(error).strip().replace("File not found or corrupted.", "a wrong checksum")
        raise OSError(f"{address} gave {cause}" if address else cause) from error


def _from_mirror(source: Source, scratch: Path) -> None:
    mirrors.fetch(source.name, scratch)


def wilds_class() -> Any:
    """wilds' class for CivilComments, without the version check that it sends to PyPI on import."""
    sys.modules.setdefault("outdated", None)  # type: ignore[arg-type]
    from wilds.datasets.civilcomments_dataset import CivilCommentsDataset

    return CivilCommentsDataset


def _from_wilds(source: Source, scratch: Path) -> None:
    # wilds' own route prints failures without raising them, and unpacks any path in the archive.
    import http.client
    import urllib.request

    address = wilds_class()._versions_dict["1.0"]["download_url"]
    archive, target = scratch / "archive.tar.gz", scratch / WILDS_FOLDER
    try:
        urllib.request.urlretrieve(address, archive)
        with tarfile.open(archive) as files:
            tables = [entry for entry in files if Path(entry.name).name == WILDS_FILE]
            content = files.extractfile(tables[0]) if tables and tables[0].isfile() else None
            if content is None:
                raise tarfile.ReadError(f"an archive without {WILDS_FILE}")
            target.mkdir()
            (target / WILDS_FILE).write_bytes(content.read())
    except (OSError, EOFError, tarfile.TarError, http.client.HTTPException) as error:
        raise OSError(f"{address} gave {error}") from error
    archive.unlink()
    (target / "RELEASE_v1.0.txt").touch()  # wilds takes this as proof of a whole download
