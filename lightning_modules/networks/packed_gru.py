"""nn.GRU's last state on packed sequences, with a backward pass written for the CPU.

There, autograd makes a full-size gradient of the inputs and of the weights at every time step.
This makes each once, and can read an opening such as "what is the" once for all its questions.
"""

from itertools import accumulate, pairwise
from typing import Any, NamedTuple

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


class Tree(NamedTuple):
    """The states that a batch of sequences passes through, step by step."""

    sizes: list[int]  # How many states each step has
    parents: Tensor  # The state that each follows; not read at the first step
    last: Tensor  # Each sequence's last state

    @classmethod
    def of_packed(cls, packed: PackedSequence) -> "Tree":
        """No two sequences share a state."""
        sizes = packed.batch_sizes
        starts, ranks = sizes.cumsum(0) - sizes, torch.arange(int(sizes[0]))
        parents = torch.arange(len(packed.data)) - sizes.roll(1).repeat_interleave(sizes)
        last = starts[(ranks[:, None] < sizes).sum(1) - 1] + ranks
        return cls(sizes.tolist(), parents, last[packed.unsorted_indices])

    @classmethod
    def of_openings(cls, tokens: np.ndarray, lengths: np.ndarray) -> tuple[Tensor, "Tree"]:
        """Each state's token, and a tree in which texts share states for as long as they agree.

        >>> words, tree = Tree.of_openings(np.array([[7, 8, 9], [7, 8, 0]]), np.array([3, 2]))
        >>> words, tree.last
        (tensor([7, 8, 9]), tensor([2, 1]))
        """
        kinds, states, count = int(tokens.max()) + 1, np.zeros(len(tokens), np.int64), 0
        steps = []
        for step in range(lengths.max()):
            going = lengths > step
            keys, rank = np.unique(states[going] * kinds + tokens[going, step], return_inverse=True)
            states[going] = count + rank
            count += len(keys)
            steps.append(keys)
        parents, words = map(torch.from_numpy, np.divmod(np.concatenate(steps), kinds))
        return words, cls(list(map(len, steps)), parents, torch.from_numpy(states))

    def steps(self) -> list[slice]:
        return [slice(*span) for span in pairwise(accumulate(self.sizes, initial=0))]


def last_states(gru: nn.GRU, packed: PackedSequence) -> Tensor:
    """(B, size), in the order of the batch before packing, for one layer and one direction."""
    if packed.data.is_cpu:
        return last_states_in(Tree.of_packed(packed), gru, packed.data)
    # Under bfloat16 autocast cuDNN's GRU takes float16, where unscaled gradients underflow.
    with torch.autocast(packed.data.device.type, enabled=False):
        return gru(packed.float())[1][0].to(packed.data.dtype)


def last_states_in(tree: Tree, gru: nn.GRU, values: Tensor) -> Tensor:
    """From the input to each of the tree's states, on a CPU."""
    input_weight, weight, input_bias, bias = gru.parameters()
    inputs = F.linear(values, input_weight, input_bias)
    return _Recurrence.apply(inputs, weight.to(inputs.dtype), bias.to(inputs.dtype), tree)


class _Recurrence(torch.autograd.Function):
    r"""$r, z = \sigma(x_{r,z} + (Wh + b)_{r,z})$, $c = \tanh(x_c + r (Wh + b)_c)$ and
    $h' = (1 - z) c + z h$, where x holds the projected inputs."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor, tree: Tree) -> Tensor:
        size = weight.shape[1]
        earlier, candidates, states = (inputs.new_empty(len(inputs), size) for _ in range(3))
        gates = torch.empty_like(inputs)  # Ends as r, z and (Wh + b)_c
        for rows in tree.steps():
            if rows.start:
                torch.index_select(states[: rows.start], 0, tree.parents[rows], out=earlier[rows])
                torch.addmm(bias, earlier[rows], weight.T, out=gates[rows])
            else:
                earlier[rows], gates[rows] = 0, bias
            gates[rows, : 2 * size].add_(inputs[rows, : 2 * size]).sigmoid_()
            reset, update, recalled = gates[rows].chunk(3, dim=1)
            torch.addcmul(inputs[rows, 2 * size :], reset, recalled, out=candidates[rows]).tanh_()
            torch.lerp(candidates[rows], earlier[rows], update, out=states[rows])
        context.save_for_backward(weight, earlier, candidates, gates)
        context.tree = tree
        return states.index_select(0, tree.last)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        (weight, earlier, candidates, gates), tree = context.saved_tensors, context.tree
        reset, update, recalled = gates.chunk(3, dim=1)
        to_candidate = (1 - update) * (1 - candidates.square())
        to_reset = to_candidate * recalled * reset * (1 - reset)
        to_update = (earlier - candidates) * update * (1 - update)
        # How h' moves with Wh + b; the loop turns it into the loss's gradient there.
        hidden = torch.stack([to_reset, to_update, to_candidate * reset], dim=1)

        # In float32, since a state may have hundreds of followers.
        of_states = torch.zeros(earlier.shape).index_add_(0, tree.last, gradient.float())
        for rows in reversed(tree.steps()):
            current = of_states[rows].to(gates.dtype, copy=True)
            hidden[rows] *= current[:, None]
            to_candidate[rows] *= current
            if rows.start:
                current.mul_(update[rows]).addmm_(hidden[rows].flatten(1), weight)
                of_states.index_add_(0, tree.parents[rows], current.float())
        later = slice(tree.sizes[0], None)  # The first state is zero.
        of_weight, of_bias = hidden[later].flatten(1).T @ earlier[later], hidden.sum(0).flatten()
        hidden[:, 2] = to_candidate
        return hidden.flatten(1), of_weight, of_bias, None
