"""A user's own OOD images: a folder of pictures or an `.npz`."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from repro.core.errors import InputError
from repro.core.hashing import digest, file_digest
from repro.core.lazy import np
from repro.data.catalog import EvalSet
from repro.data.layouts import DAMAGE, read_npz
from repro.data.sources import Source

MAX_IMAGES = 1_000_000
_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp"}


def own_images(path: str | Path, name: str | None = None) -> EvalSet:
    """An OOD set for `eval_sets=[...]`, from a folder of pictures or an `.npz` with `images`.

    Pictures are resized and recoloured to fit the data set, and normalised like its training set.
    """
    path = Path(path).expanduser().absolute()
    fingerprint = _fingerprint(path)
    name = name or (path.stem if path.is_file() else path.resolve().name)
    if name in ("train", "validation", "test", "ood_mean"):
        raise InputError(f"{name!r} already names an evaluation set. Pass another `name`.")
    rows = len(read_own_images(path, (1, 1, 1)))  # a bad file fails now, not after training
    return EvalSet(name, Source(name, rows, (), fingerprint, "you"), "ood", path=str(path))


def _fingerprint(path: Path) -> str:
    return digest([file_digest(file) for file in _files(path)])


def require_unchanged(part: EvalSet) -> None:
    """Scores are stored under the fingerprint, so it must still describe the pictures."""
    if part.path and _fingerprint(Path(part.path)) != part.source.fingerprint:
        raise InputError(f"The pictures in {part.path} have changed. Call own_images again.")


def require_distinct_names(parts: Iterable[EvalSet]) -> None:
    identities: dict[str, str] = {}
    for part in parts:
        if identities.setdefault(part.name, part.identity) != part.identity:
            raise InputError(
                f"Two different evaluation sets are both called {part.name}. Rename a folder, or "
                "pass `name` to own_images."
            )


def _files(path: Path) -> list[Path]:
    if path.is_file() and path.suffix.lower() == ".npz":
        return [path]
    found = sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in _SUFFIXES and not file.name.startswith(".")
    )
    if not 0 < len(found) <= MAX_IMAGES:
        raise InputError(
            f"{path} must be an .npz file, or a folder with 1 to {MAX_IMAGES:,} pictures "
            f"({', '.join(sorted(_SUFFIXES))})."
        )
    return found


def _bytes_from_array(images: np.ndarray) -> np.ndarray:
    if images.ndim == 4 and images.shape[1] in (1, 3) and images.shape[3] not in (1, 3, 4):
        images = images.transpose(0, 2, 3, 1)
    if images.ndim == 4 and images.shape[3] == 1:
        images = images[..., 0]
    if not (images.ndim == 3 or images.shape[3:] in ((3,), (4,))) or not images.size:
        raise ValueError(f"its shape is {images.shape}, and should be N×H×W or N×H×W×3")
    top = 255 if images.dtype.kind in "iu" else 1
    if not (images.min() >= 0 and images.max() <= top):
        raise ValueError("pixels should be whole numbers from 0 to 255, or floats from 0 to 1")
    return np.asarray((images * (255 / top)).round(), np.uint8)


def read_own_images(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """The pictures as uint8, each of the given H×W×C shape."""
    from PIL import Image, ImageOps

    def fitted(picture: Image.Image) -> np.ndarray:
        if picture.mode.startswith("I;16"):  # Pillow would clip these to white
            picture = Image.fromarray((np.array(picture) >> 8).astype(np.uint8))
        backdrop = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(backdrop, picture.convert("RGBA"))
        picture = picture.convert("L" if shape[2] == 1 else "RGB")
        return np.array(picture.resize((shape[1], shape[0]))).reshape(shape)

    images = []
    for file in _files(path):
        try:
            if file == path:
                images += [fitted(Image.fromarray(x)) for x in _bytes_from_array(read_npz(file)[0])]
            else:
                with Image.open(file) as picture:
                    images.append(fitted(ImageOps.exif_transpose(picture)))
        except (*DAMAGE, Image.DecompressionBombError) as error:
            raise InputError(f"Cannot use {file}: {error}.") from error
    return np.stack(images)
