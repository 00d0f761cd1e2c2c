"""One or more trained networks that answer together."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from datamodules.batches import Batch
from datamodules.scoring.rules import Spelling
from datamodules.vocabulary import ANSWER_HEAD, Schema, word_list
from lightning_modules.networks.network import Network


class Confidence(NamedTuple):
    """Probabilities are ceiling * softmax(logits / temperature).

    What the ceiling leaves is the chance that the right answer is no candidate.
    """

    temperature: float = 1.0
    ceiling: float = 1.0


class _Member(nn.Module):
    """A network that reads and answers in the ensemble's ids."""

    words: Tensor
    own_columns: Tensor
    columns: Tensor

    def __init__(
        self,
        network: Network,
        confidence: Confidence,
        words: Sequence[str],
        columns: dict[int, int],
    ) -> None:
        super().__init__()
        self.network, self.confidence = network, confidence
        own = {word: number for number, word in enumerate(network.schema.words)}
        self.register_buffer("words", torch.tensor([own.get(word, 0) for word in words]))
        self.register_buffer("own_columns", torch.tensor(list(columns)))
        self.register_buffer("columns", torch.tensor(list(columns.values())))

    def in_own_ids(self, batch: Batch) -> Batch:
        limit, text = self.network.schema.question_tokens, batch.text
        tokens, lengths = self.words[text.tokens[:, :limit]], text.lengths.clip(1, limit)
        return batch._replace(text=text._replace(tokens=tokens, lengths=lengths))

    def forward(self, batch: Batch) -> Tensor:
        logits = self.network(self.in_own_ids(batch)).index_select(1, self.own_columns).float()
        return self.confidence.ceiling * (logits / self.confidence.temperature).softmax(1)


class Ensemble(nn.Module):
    """The mean of the members' probabilities, over the union of their answers.

    Args:
        members: Each network, with its calibration.
        identity: Says which answers are the same.
        choices: The only answers to give, if there are any.
    """

    def __init__(
        self,
        members: Sequence[tuple[Network, Confidence]],
        identity: Spelling,
        choices: Sequence[str] = (),
    ) -> None:
        super().__init__()
        schemas = [network.schema for network, _ in members]
        words = word_list([word for schema in schemas for word in schema.words], ())
        spelling: dict[str, str] = {}
        for answer in choices or [a for schema in schemas for a in schema.answers[ANSWER_HEAD]]:
            spelling.setdefault(identity(answer), answer)
        column = {key: number for number, key in enumerate(spelling)}
        self.answers = list(spelling.values())
        self.schema: Schema = replace(
            next((schema for schema in schemas if schema.question_encoder), schemas[0]),
            words=words,
            answers={ANSWER_HEAD: self.answers},
            question_tokens=max(schema.question_tokens for schema in schemas),
        )

        def columns_of(network: Network) -> dict[int, int]:
            keys = enumerate(map(identity, network.schema.answers[ANSWER_HEAD]))
            return {own: column[key] for own, key in keys if key in column}

        self._members = [_Member(n, confidence, words, columns_of(n)) for n, confidence in members]
        self.members = nn.ModuleList(self._members)

    def forward(self, batch: Batch) -> Tensor:
        """(B, answers) probabilities."""
        total = torch.zeros(len(batch.rows), len(self.answers), device=batch.text.tokens.device)
        for member in self._members:
            total.index_add_(1, member.columns, member(batch))
        return total / len(self.members)

    def attention_weights(self, batch: Batch) -> Tensor:
        each = [m.network.attention_weights(m.in_own_ids(batch)).float() for m in self._members]
        return torch.stack(each).mean(0)
