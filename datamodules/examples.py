"""Gathering a batch from a table and a store, with no Python work per question."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch

from datamodules.batches import Batch, Placement, Targets, Text
from datamodules.features.store import FeatureStore
from datamodules.scoring.rules import Rule, consensus
from datamodules.table import Strings, Table
from datamodules.text_models import QuestionEncoder
from datamodules.vocabulary import Schema


class Examples(Protocol):
    store: FeatureStore
    store_rows: np.ndarray  # Each example's image

    def __len__(self) -> int: ...

    def batch(self, rows: np.ndarray, step: tuple[int, ...] = ()) -> object:
        """`step` seeds whatever is drawn at random; in evaluation it is empty."""


class TokenIds:
    """Rows of words as a model's ids."""

    def __init__(self, tokens: Strings, schema: Schema) -> None:
        known = {word: number for number, word in enumerate(schema.words)}
        self._ids = tokens.ids[:, : schema.question_tokens]
        self._lookup = tokens.lookup((known.get(word, 0) for word in tokens.pool), 0)

    def __getitem__(self, rows: np.ndarray) -> Text:
        ids = self._ids[rows]
        return Text.of(self._lookup[ids], (ids >= 0).sum(1))


class EncodedQuestions(TokenIds):
    """With each question's vector from a frozen encoder."""

    def __init__(
        self, tokens: Strings, schema: Schema, questions: Strings, encoder: QuestionEncoder
    ) -> None:
        super().__init__(tokens, schema)
        encoder.require(schema.question_encoder_weights)
        used, self._rows = np.unique(questions.ids[:, 0], return_inverse=True)
        self._vectors = encoder([questions.pool[number] for number in used.tolist()])

    def __getitem__(self, rows: np.ndarray) -> Text:
        return super().__getitem__(rows)._replace(sentences=self._vectors[self._rows[rows]])


def as_model_reads(
    tokens: Strings, schema: Schema, questions: Strings, encoder: QuestionEncoder | None
) -> TokenIds:
    if encoder is None:
        return TokenIds(tokens, schema)
    return EncodedQuestions(tokens, schema, questions, encoder)


class AnswerIds:
    """Rows of annotators' answers as a classifier's ids, with what each would score."""

    def __init__(self, answers: Strings, classes: Sequence[str], rule: Rule) -> None:
        known = {rule.identity(answer): number for number, answer in enumerate(classes)}
        self._ids = answers.ids
        self._lookup = answers.lookup((known.get(rule.identity(a), -1) for a in answers.pool), -1)
        counts = range(answers.ids.shape[1] + 1)
        # An answer appears once per vote, so each vote carries its share of the score.
        self._share = np.array(
            [[consensus(votes, total) / max(votes, 1) for votes in counts] for total in counts],
            dtype=np.float32,
        )

    def __getitem__(self, rows: np.ndarray) -> Targets:
        given = self._ids[rows]
        classes = self._lookup[given]
        votes = (classes[:, :, None] == classes[:, None, :]).sum(2) * (classes >= 0)
        scores = self._share[(given >= 0).sum(1, keepdims=True), votes]
        return Targets(torch.from_numpy(classes.clip(0)), torch.from_numpy(scores))


class QuestionExamples:
    """A table's questions, in the ids of one schema and one of its classifiers."""

    def __init__(
        self,
        table: Table,
        store: FeatureStore,
        schema: Schema,
        head: str,
        rule: Rule,
        encoder: QuestionEncoder | None = None,
    ) -> None:
        schema.features.require(store.spec, store.path, "the model")
        self.table, self.store = table, store
        names = table.image.used()
        row_of = dict(zip(names, store.rows_of(names).tolist(), strict=True))
        rows = table.image.lookup((row_of.get(name, -1) for name in table.image.pool), -1)
        self.store_rows = rows[table.image.ids[:, 0]]
        self.text = as_model_reads(table.tokens, schema, table.question, encoder)
        self.targets = AnswerIds(table.answers, schema.answers[head], rule)

    def __len__(self) -> int:
        return len(self.table)

    def batch(self, rows: np.ndarray, step: tuple[int, ...] = ()) -> Batch:
        images, placement = Placement.of(self.store_rows[rows])
        return Batch(
            self.store.gather(images), placement, self.text[rows], self.targets[rows], rows
        )
