"""Getting batches onto a GPU without making it wait."""

import warnings
from typing import Any

import numpy as np
import torch
from lightning_utilities import apply_to_collection
from torch import Tensor

ROWS_AT_ONCE = 2**16
RESIDENT_SHARE = 0.5  # Of the free memory; the rest is for the network.


def upload(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """From pinned memory, so that the host does not wait for the device."""
    tensor = torch.as_tensor(values)
    if device.type == "cuda" and tensor.is_cpu:
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


def fits_on(device: torch.device, size: int) -> bool:
    return device.type == "cuda" and size < RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]


def copied_to(device: torch.device, array: np.ndarray) -> Tensor:
    """A part at a time, so that a mapped array is never whole in the host's memory."""
    with warnings.catch_warnings(action="ignore"):  # That the array is read-only
        source = torch.from_numpy(array)
    copy = torch.empty_like(source, device=device)
    for start in range(0, len(source), ROWS_AT_ONCE):
        copy[start : start + ROWS_AT_ONCE] = source[start : start + ROWS_AT_ONCE]
    return copy


class OverlappedUpload:
    """Copies a batch on a stream of its own, while the GPU still works on the last step."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.stream = device, torch.cuda.Stream(device)

    def __call__(self, batch: Any) -> Any:
        main = torch.cuda.current_stream(self.device)

        def moved(tensor: Tensor) -> Tensor:
            if tensor.is_cpu:
                tensor = upload(tensor, self.device)
                tensor.record_stream(main)
            return tensor

        with torch.cuda.stream(self.stream):
            batch = apply_to_collection(batch, Tensor, moved)
        main.wait_stream(self.stream)
        return batch
