"""Getting batches onto a GPU without making it wait."""

from typing import Any

import numpy as np
import torch
from lightning_utilities import apply_to_collection
from torch import Tensor

from datamodules.mapped import RunReader

RESIDENT_SHARE = 0.5  # Of the free memory; the rest is for the network.


def upload(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """From pinned memory, so that the host does not wait for the device."""
    tensor = torch.as_tensor(values)
    if device.type == "cuda" and tensor.is_cpu:
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


def fits_on(device: torch.device, size: int) -> bool:
    return device.type == "cuda" and size < RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]


class ResidentRuns:
    """Reads each run from the file once, when it is first asked for, and keeps it on the device."""

    def __init__(self, reader: RunReader, device: torch.device) -> None:
        rows, size = reader.array.shape
        self.reader, self.is_kept = reader, np.zeros(rows + 1, bool)
        self.values = torch.empty(rows + 1, size, dtype=torch.float16, device=device)
        self.values[-1] = 0  # Padding

    def _missing(self, starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return ~self.is_kept[starts] & (counts > 0)

    def will_need(self, starts: np.ndarray, counts: np.ndarray) -> None:
        missing = self._missing(starts, counts)
        self.reader.will_need(starts[missing], counts[missing])

    def padded(self, starts: np.ndarray, counts: np.ndarray, width: int) -> Tensor:
        device, positions = self.values.device, np.arange(width)
        index = np.where(positions < counts[:, None], starts[:, None] + positions, -1)
        if (missing := self._missing(starts, counts)).any():
            runs = self.reader.padded(starts[missing], counts[missing], width)
            self.values[upload(index[missing], device)] = upload(runs, device)
            self.is_kept[starts[missing]] = True
        return self.values[upload(index, device)]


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
