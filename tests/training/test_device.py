import pytest
import torch

from repro.core.errors import InputError
from repro.training import device
from repro.training.device import algebra_device, resolve_device


@pytest.fixture
def machine(monkeypatch):
    """Pretend to have GPUs, of which some cannot run a kernel."""

    def forget():
        device._fault.cache_clear()
        device._first_that_works.cache_clear()

    def pretend(gpus, mps=False, broken=()):
        def kernel(name):
            if name in broken:
                raise RuntimeError("CUDA error: no kernel image is available\nand a long hint")

        monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
        monkeypatch.setattr(device, "_test_kernel", kernel)
        forget()

    yield pretend
    forget()


@pytest.mark.parametrize(
    ("gpus", "mps", "chosen"), [(2, True, "cuda"), (0, True, "mps"), (0, False, "cpu")]
)
def test_auto_prefers_cuda_then_mps(machine, gpus, mps, chosen):
    machine(gpus, mps)
    assert resolve_device().type == chosen
    assert algebra_device(resolve_device()).type == chosen.replace("mps", "cpu")


@pytest.mark.parametrize(("gpus", "chosen"), [(1, "cpu"), (2, "cuda:1")])
def test_an_unusable_gpu_gets_one_warning_or_an_error(machine, capsys, gpus, chosen):
    machine(gpus, broken=("cuda", "cuda:0"))
    assert str(resolve_device()) == str(resolve_device()) == chosen
    (warning,) = capsys.readouterr().err.splitlines()
    assert "no kernel image" in warning and f"Using {chosen} instead" in warning
    with pytest.raises(InputError, match=r"cannot use cuda:0.*Update the driver"):
        resolve_device("cuda:0")


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine's GPU works")
def test_the_test_kernel_fails_where_cuda_does():
    assert device.is_usable("cpu") and not device.is_usable("cuda")


@pytest.mark.parametrize(
    ("name", "instructions", "amx", "expected"),
    [
        ("Intel Xeon", True, True, True),
        ("Intel Xeon", True, False, False),
        ("Intel Core i7", False, False, False),
        ("AMD EPYC 9654", True, False, True),
        ("AMD EPYC 7763", False, False, False),
    ],
)
def test_a_cpu_trains_in_bfloat16_only_if_it_gains(monkeypatch, name, instructions, amx, expected):
    capabilities = {"cpu_name": name, "amx_bf16": amx}
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: instructions)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities, raising=False)
    assert device.has_bfloat16(torch.device("cpu")) is expected
