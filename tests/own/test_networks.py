"""Networks as users write and save them."""

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import repro
from repro.core.errors import InputError
from repro.runs import execute


def accuracy(results):
    return results.first.scores["test"]["metrics"]["accuracy"]


def small(*middle, outputs=2):
    return nn.Sequential(nn.Linear(6, 8), *middle, nn.ReLU(), nn.Linear(8, outputs))


class Viewing(nn.Module):
    """Its head is declared first, too."""

    def __init__(self):
        super().__init__()
        self.head, self.hidden = nn.Linear(16, 10), nn.Linear(4 * 8 * 8, 16)
        self.conv = nn.Conv2d(1, 4, 7, 3)

    def forward(self, x):
        return self.head(self.hidden(self.conv(x).relu().view(len(x), -1)).relu())


def volume():
    return nn.Sequential(
        nn.Unflatten(1, (1, 1)), nn.Conv3d(1, 4, (1, 7, 7), 3), nn.Flatten(), nn.Linear(256, 10)
    )


class Projected(nn.Module):
    def __init__(self, persistent=True):
        super().__init__()
        self.register_buffer("projection", torch.randn(6, 32), persistent=persistent)
        self.head = nn.Linear(32, 2)

    def forward(self, x):
        return self.head((x @ self.projection).tanh())


@pytest.mark.parametrize("build", [Viewing, volume])
def test_convolutions_train_and_the_head_is_found_by_a_forward_pass(study, build):
    repro.register_model("net", build)
    assert accuracy(study.run("la", model="net", epochs=5)) > 0.6


@pytest.mark.parametrize("persistent", [True, False])
@pytest.mark.parametrize("method", ["swa", "swag", "csghmc", "vb"])
def test_samples_keep_all_of_a_networks_state(on_table, method, persistent):
    repro.register_model("net", lambda: Projected(persistent))
    assert (
        accuracy(on_table(method, model="net", **{"csghmc.lr": 0.5} if method == "csghmc" else {}))
        > 0.9
    )


@pytest.mark.parametrize("method", ["map", "swag", "csghmc", "vb", "la"])
def test_batchnorm_survives_a_last_batch_of_one_row(on_table, method):
    repro.register_model("net", lambda: small(nn.BatchNorm1d(8)))
    results = on_table(method, model="net", **{"csghmc.lr": 0.5} if method == "csghmc" else {})
    assert results.first.spec.data.train_rows % 32 == 1 and accuracy(results) > 0.85


@pytest.mark.parametrize(
    ("build", "settings", "message"),
    [
        (lambda: nn.Sequential(small(), nn.Softmax(1)), {}, "logits are needed.*softmax"),
        (lambda: nn.Sequential(small(), nn.Sigmoid()), {}, "logits are needed.*sigmoid"),
        (lambda: small(outputs=5), {}, "5 outputs, and cells has 2"),
        (lambda: small(outputs=1), {}, "one logit for each class"),
        (lambda: small(nn.Linear(9, 8)), {}, r"shape \(4, 6\), in 1 \(Linear\)"),
        (lambda: nn.Sequential(small(), nn.Flatten(0)), {}, "returns shape"),
        (lambda: nn.Sequential(small(), nn.Tanh()), {}, "ends in nn.Linear"),
        (small, {"dropout": 0.5}, "no dropout rate"),
        (lambda: small(nn.BatchNorm1d(8)), {"subset_of_weights": "all"}, r"1 \(BatchNorm1d\)"),
    ],
)
def test_a_faulty_network_is_refused_before_any_training(
    on_table, monkeypatch, build, settings, message
):
    monkeypatch.setattr(execute, "_fit", None)
    repro.register_model("net", build)
    with pytest.raises(InputError, match=message):
        on_table("la", model="net", **settings)


def test_a_transformer_under_vb_works_or_names_its_layer(on_table):
    layer = lambda: nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)  # noqa: E731
    repro.register_model("net", lambda: small(nn.Unflatten(1, (2, 4)), layer(), nn.Flatten()))
    with pytest.raises(InputError, match=r"TransformerEncoderLayer|MultiheadAttention"):
        on_table("vb", model="net")
    assert accuracy(on_table("la", model="net")) > 0.85


@pytest.mark.parametrize(
    "build", [lambda: small(nn.Dropout(0.3)), lambda dropout=0.0: small(nn.Dropout(dropout))]
)
def test_a_dropout_rate_reaches_the_network(on_table, build):
    repro.register_model("net", build)
    low, high = (on_table("map", model="net", dropout=rate) for rate in (0.1, 0.9))
    assert [each.network(each.runs[0])[1].p for each in (low, high)] == [0.1, 0.9]
    assert low.first.record.digest != high.first.record.digest


def test_one_shared_instance_is_refused():
    network = small()
    with pytest.raises(InputError, match="no weights of its own"):
        repro.register_model("net", lambda: network)
    with pytest.raises(InputError, match="not a network"):
        repro.register_model("net", network)


def test_a_network_is_trained_once_in_a_process_and_stored_with_a_version(on_table, tmp_path):
    repro.register_model("net", small)
    first = on_table("map", model="net").first.record
    assert on_table("la", model="net").first.lineage[first.key].provenance == first.provenance
    assert not list((tmp_path / "store").glob("runs/*"))
    keys = []
    for version in (1, 1, 2):
        repro.register_model("net", small, version=version)
        keys.append(on_table("map", model="net").first.spec.key)
    assert keys[0] == keys[1] != keys[2] and len(list((tmp_path / "store").glob("runs/*"))) == 2


SAVERS = {
    "plain.pt": torch.save,
    "w.safetensors": save_file,
    "parallel.th": lambda w, path: torch.save(
        {"state_dict": {f"module.{k}": t for k, t in w.items()}, "epoch": 3}, path
    ),
    "compiled.pth": lambda w, path: torch.save(
        {"model": {f"_orig_mod.{k}": t.half() for k, t in w.items()}}, path
    ),
}


@pytest.mark.parametrize("name", SAVERS)
def test_with_weights_map_is_that_network(on_table, tmp_path, name):
    network = small().half().float()
    SAVERS[name](network.state_dict(), tmp_path / name)
    repro.register_model("net", small, weights=tmp_path / name)
    results = on_table("map", model="net")
    rows = results.predictions(results.runs[0])
    expected = network(torch.from_numpy(rows.inputs)).softmax(1).detach().numpy()
    assert rows.probs == pytest.approx(expected, abs=1e-6)
    with pytest.raises(InputError, match="all members would be the same"):
        on_table("de", model="net")


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda path: torch.save(small(), path), "whole pickled network"),
        (lambda path: path.write_text("<html>"), "damaged"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (
            lambda path: torch.save(small(outputs=3).state_dict(), path),
            "do not fit net.*size mismatch",
        ),
        (lambda path: torch.save([1, 2], path), "not a state dict"),
        (lambda path: None, "no file"),
    ],
)
def test_a_faulty_checkpoint_is_explained(tmp_path, save, message):
    save(tmp_path / "w.pt")
    with pytest.raises(InputError, match=message):
        repro.register_model("net", small, weights=tmp_path / "w.pt")


def test_one_logit_gives_the_probabilities_of_two_classes():
    network, inputs = small(nn.Dropout(1e-9), outputs=1), torch.randn(5, 6)
    positive = network.eval()(inputs).sigmoid().detach()
    probs = repro.MCDropoutWrapper(network, 3, apply_softmax=True).predict_uq(inputs).probs
    torch.testing.assert_close(probs.float(), torch.cat([1 - positive, positive], 1))
    with pytest.raises(InputError, match="shape"):
        repro.MCDropoutWrapper(
            nn.Sequential(network, nn.Flatten(0), nn.Unflatten(0, (5, 1, 1, 1))), 3
        ).predict_uq(inputs)
