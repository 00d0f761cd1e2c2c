"""The GRU that reads a question or a blanked description."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from datamodules.batches import Text
from lightning_modules.networks.layers import Dropout, compute_dtype
from lightning_modules.networks.packed_gru import Tree, last_states, last_states_in, pack


def join_texts(*texts: Text) -> Text:
    width = max(text.tokens.shape[1] for text in texts)
    tokens = [F.pad(text.tokens, (0, width - text.tokens.shape[1])) for text in texts]
    lengths = np.concatenate([text.lengths for text in texts])
    return Text(torch.cat(tokens), lengths, shared=any(text.shared for text in texts))


class TextEncoder(nn.Module):
    """The GRU's state at each text's last word. Padding is never computed on."""

    def __init__(self, words: int, word_size: int, size: int, dropout: float) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, word_size, padding_idx=0)
        self.dropout = Dropout(dropout)
        self.gru = nn.GRU(word_size, size)

    def forward(self, text: Text) -> Tensor:
        if text.shared and text.tokens.is_cpu:
            tokens, tree = Tree.of_openings(text.tokens.numpy(), text.lengths)
            return last_states_in(tree, self.gru, self._vectors(tokens))
        packed = pack(text.tokens, text.lengths)
        return last_states(self.gru, packed._replace(data=self._vectors(packed.data)))

    def _vectors(self, tokens: Tensor) -> Tensor:
        return self.dropout(self.embedding(tokens).to(compute_dtype(tokens.device)))
