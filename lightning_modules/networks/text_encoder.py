"""The GRU that reads a question or a blanked description."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from datamodules.batches import Text
from lightning_modules.networks.layers import Dropout, compute_dtype
from lightning_modules.networks.packed_gru import last_states, pack


def join_texts(*texts: Text) -> Text:
    width = max(text.tokens.shape[1] for text in texts)
    tokens = [F.pad(text.tokens, (0, width - text.tokens.shape[1])) for text in texts]
    return Text(torch.cat(tokens), np.concatenate([text.lengths for text in texts]))


class TextEncoder(nn.Module):
    """The GRU's state at each text's last word. Padding is never computed on."""

    def __init__(self, words: int, word_size: int, size: int, dropout: float) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, word_size, padding_idx=0)
        self.dropout = Dropout(dropout)
        self.gru = nn.GRU(word_size, size)

    def forward(self, text: Text) -> Tensor:
        packed = pack(text.tokens, text.lengths)
        words = self.embedding(packed.data).to(compute_dtype(packed.data.device))
        return last_states(self.gru, packed._replace(data=self.dropout(words)))
