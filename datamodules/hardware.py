"""This machine's fastest device and number format."""

import torch


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def has_bf16(device: torch.device) -> bool:
    """Whether the device has bfloat16 units; emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    units = torch.cpu.get_capabilities()
    return device.type == "cpu" and any(units.get(u) for u in ("avx512_bf16", "amx_bf16", "bf16"))


def fastest_dtype(device: torch.device) -> torch.dtype:
    return torch.bfloat16 if has_bf16(device) else torch.float32


def fastest_precision(device: torch.device) -> str:
    """For training, where Lightning scales the loss as float16 needs."""
    if has_bf16(device):
        return "bf16-mixed"
    has_tensor_cores = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 7
    return "16-mixed" if has_tensor_cores else "32-true"
