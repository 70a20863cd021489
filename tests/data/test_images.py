import gzip
import hashlib
import io
import pickle
import struct
import tarfile
import zipfile

import lmdb
import numpy as np
import pytest
import scipy.io
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision import datasets
from torchvision.transforms import functional

import repro
from repro.benchmarks import plain
from repro.core.errors import DataError, InputError
from repro.core.files import PACKAGE
from repro.data.catalog import DataSpec
from repro.data.images import canonical, read_images
from repro.data.load import load_split
from repro.data.locate import download_folder
from repro.data.own import read_own_images
from repro.data.sources import SOURCES
from repro.data.splits import Split, flip_and_crop
from repro.data.transforms import rotate

RANDOM = np.random.default_rng(0)
GREY = RANDOM.integers(0, 256, (6, 28, 28), dtype=np.uint8)
COLOUR = RANDOM.integers(0, 256, (6, 32, 32, 3), dtype=np.uint8)
LABELS = np.arange(6, dtype=np.uint8)


def md5(content):
    return hashlib.md5(content).hexdigest()


def idx_files(stem, images=GREY):
    return {
        f"{stem}-images-idx3-ubyte.gz": gzip.compress(
            struct.pack(">4i", 2051, *images.shape) + images.tobytes()
        ),
        f"{stem}-labels-idx1-ubyte.gz": gzip.compress(
            struct.pack(">2i", 2049, 6) + LABELS.tobytes()
        ),
    }


@pytest.fixture
def source(declare):
    """A source of six rows that must have exactly these pixels."""

    def source(name, images):
        return declare(name, 6, canonical(images, LABELS if SOURCES[name].labelled else None)[1])

    return source


def serve_idx(server, monkeypatch, kind):
    server.files = idx_files("train") | idx_files("t10k")
    monkeypatch.setattr(kind, "mirrors", [server.url])
    monkeypatch.setattr(
        kind, "resources", [(name, md5(data)) for name, data in server.files.items()]
    )


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("mnist_train", datasets.MNIST),
        ("fmnist_test", datasets.FashionMNIST),
        ("kmnist_test", datasets.KMNIST),
    ],
)
def test_a_download_is_cached_and_refetched_when_cut_short(
    server, monkeypatch, source, name, kind, capsys
):
    serve_idx(server, monkeypatch, kind)
    images, labels = read_images(source(name, GREY))
    assert np.array_equal(images[..., 0], GREY[labels])
    assert capsys.readouterr().out == ""
    read_images(SOURCES[name])
    assert capsys.readouterr().err == ""
    for path in download_folder().rglob("*images-idx3-ubyte"):
        path.write_bytes(path.read_bytes()[:-100])
    assert np.array_equal(read_images(SOURCES[name])[0], images)
    assert "Fetching it again" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("answer", "cause"), [(b"<html>moved</html>", "wrong checksum"), (500, "500")]
)
def test_a_failed_download_names_the_cause_and_leaves_nothing(server, monkeypatch, answer, cause):
    server.files = {"gzip.zip": answer}
    monkeypatch.setattr(datasets.EMNIST, "url", server.url + "gzip.zip")
    with pytest.raises(DataError, match=f"(?s){server.url}.*{cause}.*emnist_letters_test.npz"):
        read_images(SOURCES["emnist_letters_test"])
    assert not list(download_folder().iterdir())


def test_emnist_stays_transposed_unless_asked(server, monkeypatch, source):
    letters = np.zeros_like(GREY)
    letters[:, 4:24, 5] = letters[:, 23, 5:12] = 255  # an L
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as files:
        for name, content in idx_files(
            "gzip/emnist-letters-test", letters.transpose(0, 2, 1)
        ).items():
            files.writestr(name, content)
    server.files = {"gzip.zip": archive.getvalue()}
    monkeypatch.setattr(datasets.EMNIST, "url", server.url + "gzip.zip")
    monkeypatch.setattr(datasets.EMNIST, "md5", md5(archive.getvalue()))
    source("emnist_letters_test", letters.transpose(0, 2, 1))
    data = DataSpec("mnist")
    stored, upright = (
        load_split(data, data.eval_set(n)).values[0, ..., 0] for n in ("emnist", "emnist_upright")
    )
    assert np.array_equal(upright, letters[0]) and np.array_equal(stored, letters[0].T)


def test_transposed_mnist_is_the_test_rows_as_an_ood_set():
    data = DataSpec("mnist", "sample", train_rows=8, validation_rows=4, test_rows=5)
    test, transposed = (load_split(data, data.eval_set(n)) for n in ("test", "mnist_transposed"))
    assert np.array_equal(transposed.values, np.swapaxes(test.values.numpy(), 1, 2))
    assert transposed.description.role == "ood"
    with pytest.raises(InputError, match="mnist_transposed"):
        DataSpec("cifar10", train_rows=8).eval_set("mnist_transposed")


@pytest.mark.parametrize(
    ("name", "kind"), [("cifar10_test", datasets.CIFAR10), ("cifar100_test", datasets.CIFAR100)]
)
def test_cifar_downloads(server, monkeypatch, source, name, kind):
    rows = {"data": COLOUR.transpose(0, 3, 1, 2).reshape(6, -1), "labels": LABELS.tolist()}
    content = pickle.dumps({**rows, kind.meta["key"]: list("abcdef")})
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as files:
        entry = tarfile.TarInfo(f"{kind.base_folder}/batch")
        entry.size = len(content)
        files.addfile(entry, io.BytesIO(content))
    server.files = {kind.filename: archive.getvalue()}
    listed = [["batch", md5(content)]]
    official = {
        "url": server.url + kind.filename,
        "tgz_md5": md5(archive.getvalue()),
        "train_list": listed,
        "test_list": listed,
    }
    for attribute, value in {
        **official,
        "meta": {**kind.meta, "filename": "batch", "md5": md5(content)},
    }.items():
        monkeypatch.setattr(kind, attribute, value)
    images, labels = read_images(source(name, COLOUR))
    assert np.array_equal(images, COLOUR[labels])


def test_svhn_downloads(server, monkeypatch, source):
    scipy.io.savemat(
        table := io.BytesIO(), {"X": COLOUR.transpose(1, 2, 3, 0), "y": LABELS[:, None]}
    )
    server.files = {"test_32x32.mat": table.getvalue()}
    entry = [server.url + "test_32x32.mat", "test_32x32.mat", md5(table.getvalue())]
    monkeypatch.setitem(datasets.SVHN.split_list, "test", entry)
    images, labels = read_images(source("svhn_test", COLOUR))
    assert np.array_equal(images, COLOUR[labels])


def test_cifar_binary_and_lsun_layouts(tmp_path, source):
    (tmp_path / "data/cifar-100-binary").mkdir()
    rows = np.column_stack([LABELS * 0, LABELS, COLOUR.transpose(0, 3, 1, 2).reshape(6, -1)])
    rows.tofile(tmp_path / "data/cifar-100-binary/test.bin")
    images, labels = read_images(source("cifar100_test", COLOUR))
    assert np.array_equal(images, COLOUR[labels])
    with (
        lmdb.open(str(tmp_path / "data/classroom_val_lmdb")) as database,
        database.begin(write=True) as rows,
    ):
        for number, image in enumerate(COLOUR):
            Image.fromarray(image).save(picture := io.BytesIO(), "png")
            rows.put(b"%d" % number, picture.getvalue())
    assert np.array_equal(read_images(source("lsun_test", COLOUR))[0], images)


def test_nothing_unofficial_is_unpickled(tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    (folder := tmp_path / "data/cifar-10-batches-py").mkdir()
    for name, _ in datasets.CIFAR10.train_list + datasets.CIFAR10.test_list:
        (folder / name).write_bytes(pickle.dumps(Marker()))
    np.savez(tmp_path / "data/kmnist_test.npz", images=np.array([Marker()]))
    for name in ("cifar10_test", "kmnist_test"):
        with pytest.raises(DataError, match="not a whole copy"):
            read_images(SOURCES[name])
    assert not (tmp_path / "unpickled").exists()


def test_row_order_is_ignored_and_one_changed_pixel_is_not(tmp_path, source):
    path, declared = tmp_path / "data/mnist_test.npz", source("mnist_test", GREY)
    np.savez(path, images=GREY, labels=LABELS)
    first = read_images(declared)
    np.savez(path, images=GREY[::-1], labels=LABELS[::-1])
    assert all(map(np.array_equal, first, read_images(declared)))
    changed = GREY.copy()
    changed[0, 0, 0] ^= 1
    np.savez(path, images=changed, labels=LABELS)
    with pytest.raises(DataError, match="fingerprint"):
        read_images(declared)
    assert path.exists()


def test_a_missing_set_stops_the_study_before_training_unless_optional(made_up_images, tmp_path):
    small = {
        "data": {"train_rows": 8, "validation_rows": 8, "test_rows": 8, "bootstrap": 0},
        "all.epochs": 1,
    }
    (tmp_path / "data/cifar100_test.npz").rename(tmp_path / "aside")
    (tmp_path / "data/svhn_recrop.npz").unlink()
    with pytest.raises(DataError, match=r"cifar100_test\.npz"):
        repro.run("map", "cifar10", "published", seeds=1, overrides=small)
    assert not (tmp_path / "store").exists()
    (tmp_path / "aside").rename(tmp_path / "data/cifar100_test.npz")
    results = repro.run("map", "cifar10", "published", seeds=1, overrides=small)
    assert results.first.unavailable == ("svhn_recrop",) and results.ood_sets("cifar10") == [
        "cifar100"
    ]
    assert "not available" in repro.report.per_set_tables(results)[0].to_markdown()


def test_the_sample_is_small_and_its_splits_are_disjoint(study):
    assert sum(path.stat().st_size for path in (PACKAGE / "data/sample").iterdir()) < 2e6
    data = repro.Study("quick").data("mnist")
    rows = torch.cat(
        [load_split(data, part).values for part in (data.train, data.validation, data.test)]
    )
    assert len(rows.unique(dim=0)) == 5000


def test_normalisation_is_torchvisions(made_up_images):
    data = DataSpec("cifar10", train_rows=8, validation_rows=8, test_rows=8)
    for name, is_as_trained in (("test", True), ("svhn_trainnorm", True), ("svhn", False)):
        split = load_split(data, data.eval_set(name))
        expected, _ = next(iter(plain.torchvision_loader(split, 8)))
        assert torch.allclose(next(split.batches()), expected, atol=1e-5) == is_as_trained


@given(st.integers(0, 360))
def test_rotation_is_torchvisions(degrees):
    expected = functional.rotate(Image.fromarray(GREY[1]), degrees)
    assert np.array_equal(rotate(torch.from_numpy(GREY[:, None]), degrees)[1, 0], expected)


def test_augmentation_gives_every_flip_and_crop_and_nothing_else():
    image = torch.from_numpy(COLOUR[0])
    padded = functional.pad(image.permute(2, 0, 1), 4)
    crops = [functional.crop(padded, top, left, 32, 32) for top in range(9) for left in range(9)]
    allowed = {x.permute(1, 2, 0).numpy().tobytes() for crop in crops for x in (crop, crop.flip(2))}
    torch.manual_seed(0)
    assert {x.numpy().tobytes() for x in flip_and_crop(image.expand(2000, -1, -1, -1))} == allowed


def test_own_images_in_every_form(tmp_path, study):
    (folder := tmp_path / "my pictures").mkdir()
    for number, image in enumerate(GREY):
        pictures = (
            Image.fromarray(image),
            Image.fromarray(image).convert("RGBA"),
            Image.fromarray(image.astype(np.uint16) << 8),
        )
        pictures[number % 3].save(folder / f"{number}.PNG")
    (folder / "._0.png").write_text("a Mac's shadow file")
    assert np.array_equal(read_own_images(folder, (28, 28, 1))[..., 0], GREY)
    for form in (GREY, GREY / 255, GREY[:, None], GREY.astype(int)[..., None].repeat(3, 3)):
        np.savez(tmp_path / "mine.npz", images=form)
        assert np.array_equal(read_own_images(tmp_path / "mine.npz", (28, 28, 1))[..., 0], GREY)

    def confidence():
        results = study.run("map", eval_sets=repro.own_images(tmp_path / "mine.npz"))
        return results.values("map", "confidence", "mine")

    before = confidence()
    np.savez(tmp_path / "mine.npz", images=COLOUR // 4)
    assert confidence() != before
    for arrays, message in (
        ({"x": GREY}, "named 'images'"),
        ({"images": GREY - 0.5}, "0 to 1"),
        ({"images": GREY[0]}, "shape"),
    ):
        np.savez(tmp_path / "mine.npz", **arrays)
        with pytest.raises(InputError, match=message):
            repro.own_images(tmp_path / "mine.npz")


@pytest.mark.parametrize("rows", [300, 257])
def test_the_fixed_augmentation_is_the_cpus_own_whatever_the_devices_batches(rows, monkeypatch):
    part = repro.Study("paper").data("cifar10").train
    pixels = torch.randint(256, (rows, 32, 32, 3), dtype=torch.uint8)
    split, expected = Split(part, pixels, torch.zeros(rows), True), torch.empty(rows, 3, 32, 32)
    torch.manual_seed(0)
    for batch in split.for_inference():
        expected[batch] = split.inputs(batch, augment=True)

    monkeypatch.setattr(Split, "in_order", lambda self, size=None: [torch.arange(len(self))])
    torch.manual_seed(0)
    drawn = split.augmented_once()
    assert drawn.inputs(torch.arange(rows), augment=True).equal(expected)
    assert not drawn.values.equal(pixels)
