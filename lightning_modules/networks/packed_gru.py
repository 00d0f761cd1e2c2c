"""nn.GRU's last state on packed sequences, with a backward pass written for the CPU.

There, autograd makes a full-size gradient of the inputs and of the weights at every time step.
This makes each once.
"""

from itertools import accumulate
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from datamodules.devices import upload


def pack(values: Tensor, lengths: np.ndarray) -> PackedSequence:
    """As pack_padded_sequence on (B, T, ...), which would make a GPU wait for its indices."""
    order = torch.from_numpy(lengths).argsort(descending=True).numpy()
    step, rank = np.nonzero(np.arange(lengths.max())[:, None] < lengths[order])
    indices = order[rank] * values.shape[1] + step, order, np.argsort(order)
    places, *orders = (upload(index, values.device) for index in indices)
    sizes = torch.from_numpy(np.bincount(step))
    return PackedSequence(values.flatten(0, 1).index_select(0, places), sizes, *orders)


def last_states(gru: nn.GRU, packed: PackedSequence) -> Tensor:
    """(B, size), in the order of the batch before packing, for one layer and one direction."""
    if not packed.data.is_cpu:
        return gru(packed)[1][0]
    input_weight, weight, input_bias, bias = gru.parameters()
    inputs = F.linear(packed.data, input_weight, input_bias)
    sizes = packed.batch_sizes.tolist()
    states = _Recurrence.apply(inputs, weight.to(inputs.dtype), bias.to(inputs.dtype), sizes)
    return states[packed.unsorted_indices]


def _steps(sizes: list[int]) -> list[tuple[int, slice]]:
    """Each time step's number of sequences, and its rows among the packed ones."""
    return [(n, slice(end - n, end)) for n, end in zip(sizes, accumulate(sizes), strict=True)]


class _Recurrence(torch.autograd.Function):
    r"""$r, z = \sigma(x_{r,z} + (Wh + b)_{r,z})$, $c = \tanh(x_c + r (Wh + b)_c)$ and
    $h' = (1 - z) c + z h$, where x holds the projected inputs."""

    @staticmethod
    def forward(
        context: Any, inputs: Tensor, weight: Tensor, bias: Tensor, sizes: list[int]
    ) -> Tensor:
        size = weight.shape[1]
        state = inputs.new_zeros(sizes[0], size)
        earlier, candidates = inputs.new_empty(2, len(inputs), size)
        gates = torch.empty_like(inputs)  # Ends as r, z and (Wh + b)_c
        for count, rows in _steps(sizes):
            earlier[rows] = state[:count]
            gates[rows] = torch.addmm(bias, earlier[rows], weight.T) if rows.start else bias
            gates[rows, : 2 * size].add_(inputs[rows, : 2 * size]).sigmoid_()
            reset, update, recalled = gates[rows].chunk(3, dim=1)
            torch.addcmul(inputs[rows, 2 * size :], reset, recalled, out=candidates[rows]).tanh_()
            torch.lerp(candidates[rows], earlier[rows], update, out=state[:count])
        context.save_for_backward(weight, earlier, candidates, gates)
        context.sizes = sizes
        return state

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        weight, earlier, candidates, gates = context.saved_tensors
        reset, update, recalled = gates.chunk(3, dim=1)
        to_candidate = (1 - update) * (1 - candidates.square())
        to_reset = to_candidate * recalled * reset * (1 - reset)
        to_update = (earlier - candidates) * update * (1 - update)
        # How h' moves with Wh + b; the loop turns it into the loss's gradient there.
        hidden = torch.stack([to_reset, to_update, to_candidate * reset], dim=1)

        gradient = gradient.clone()
        for count, rows in reversed(_steps(context.sizes)):
            current = gradient[:count]
            hidden[rows] *= current[:, None]
            to_candidate[rows] *= current
            if rows.start:
                current.mul_(update[rows]).addmm_(hidden[rows].flatten(1), weight)
        later = slice(context.sizes[0], None)  # The first state is zero.
        of_weight, of_bias = hidden[later].flatten(1).T @ earlier[later], hidden.sum(0).flatten()
        hidden[:, 2] = to_candidate
        return hidden.flatten(1), of_weight, of_bias, None
