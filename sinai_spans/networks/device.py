"""The device and number format that torch computes with."""

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from sinai_spans.errors import InputError
from sinai_spans.models.choice import ModelChoice

FIRST_CAPABILITY_WITH_BF16 = 8

if hasattr(os, "register_at_fork"):
    # A forked child would wait for good on its parent's OpenMP threads. torch's own data loaders do the same.
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if not _exists(name):
        raise InputError(f"torch sees no device {name!r}. Choose cpu as the device.")
    return torch.device(name)


def device_for(choice: ModelChoice, trained_on: str = "auto") -> torch.device:
    """The device that was asked for; or else the model's own setting, if this machine has such a device."""
    return choose_device(choice.device or (trained_on if trained_on == "auto" or _exists(trained_on) else "auto"))


def _exists(name: str) -> bool:
    device = torch.device(name)
    return device.type != "cuda" or (device.index or 0) < torch.cuda.device_count()


def uses_bf16(precision: str, device: torch.device) -> bool:
    """Resolve `auto` to bf16 only where the processor has instructions for it: emulation is slower than fp32."""
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)  # `is_bf16_supported` only asks the current device
        return bool(torch.version.hip) or major >= FIRST_CAPABILITY_WITH_BF16
    return bool(torch.cpu._is_avx512_bf16_supported())


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """CPU kernels are deterministic already, and CUDA's must be asked.

    Under `warn_only`, a kernel with no deterministic form warns and does not end the run. Fused attention then stays
    non-deterministic, which is why encoders are trained with eager attention.
    """
    if device.type != "cuda" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    name = platform.processor() or platform.machine()
    info = Path("/proc/cpuinfo")
    if info.exists():
        names = (line.partition(":")[2] for line in info.read_text().splitlines() if line.startswith("model name"))
        name = next(names, name).strip()
    threads = torch.get_num_threads()
    return f"{name} ({torch.backends.cpu.get_cpu_capability()}), {threads} thread{'s' * (threads > 1)}"
