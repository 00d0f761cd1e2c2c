"""One or more trained networks that answer together."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from datamodules.batches import Batch
from datamodules.scoring.rules import Rule
from datamodules.vocabulary import ANSWER_HEAD, Schema, word_list
from lightning_modules.networks.network import Network


class _Member(nn.Module):
    """A network that reads and answers in the ensemble's ids."""

    words: Tensor
    answers: Tensor

    def __init__(self, network: Network, words: Sequence[str], answers: Sequence[int]) -> None:
        super().__init__()
        self.network = network
        own = {word: number for number, word in enumerate(network.schema.words)}
        self.register_buffer("words", torch.tensor([own.get(word, 0) for word in words]))
        self.register_buffer("answers", torch.tensor(answers))

    def forward(self, batch: Batch) -> Tensor:
        limit = self.network.schema.question_tokens
        tokens, lengths = (
            self.words[batch.text.tokens[:, :limit]],
            batch.text.lengths.clip(1, limit),
        )
        text = batch.text._replace(tokens=tokens, lengths=lengths)
        return self.network(batch._replace(text=text)).float().softmax(1)


class Ensemble(nn.Module):
    """The mean of the members' probabilities, over the union of their answers."""

    def __init__(self, networks: Sequence[Network], rule: Rule) -> None:
        super().__init__()
        schemas = [network.schema for network in networks]
        words = word_list([word for schema in schemas for word in schema.words], ())
        spelling: dict[str, str] = {}
        for schema in schemas:
            for answer in schema.answers[ANSWER_HEAD]:
                spelling.setdefault(rule.identity(answer), answer)
        column = {identity: number for number, identity in enumerate(spelling)}
        self.answers = list(spelling.values())
        self.schema: Schema = replace(
            schemas[0],
            words=words,
            answers={ANSWER_HEAD: self.answers},
            question_tokens=max(schema.question_tokens for schema in schemas),
        )
        self.members = nn.ModuleList(
            _Member(n, words, [column[rule.identity(a)] for a in n.schema.answers[ANSWER_HEAD]])
            for n in networks
        )

    def forward(self, batch: Batch) -> Tensor:
        """(B, answers) probabilities."""
        total = torch.zeros(len(batch.rows), len(self.answers), device=batch.text.tokens.device)
        for member in self.members:
            total.index_add_(1, member.get_buffer("answers"), member(batch))
        return total / len(self.members)
