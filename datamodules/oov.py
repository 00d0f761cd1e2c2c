"""The DataModule for answers that VQA training never sees (Noh et al. 2019, section 5)."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import harmonic_mean
from typing import Any, Literal, NamedTuple

import numpy as np

from datamodules.cache import write_text
from datamodules.cloze import ClozeDataModule
from datamodules.description import settings_of
from datamodules.draws import shuffled
from datamodules.errors import InputError, check_all, some_of
from datamodules.held_out import eligible_words, questions_answered
from datamodules.questions import FitTables, QuestionDataModule
from datamodules.readers.dataset import SPLITS, Dataset, Split
from datamodules.readers.visual_genome import VisualGenome
from datamodules.regions import VisualGenomeDataModule
from datamodules.scoring.rules import plain_spelling
from datamodules.scoring.summary import percent
from datamodules.splits import also_in, answered_with
from datamodules.table import Table
from datamodules.vocabulary import ANSWER_HEAD, Schema, answer_list
from datamodules.word_lists import read_words


class OOVTables(NamedTuple):
    """Only `tuning` and `test` have held-out answers."""

    train: Table
    selection: Table
    tuning: Table
    test: Table


class OOVDataModule(QuestionDataModule):
    """Holds some visual words out of training and validation, and tests on them.

    Args:
        dataset: VQA v2 or any other dataset of questions.
        visual_genome: Gives the visual words, and the examples for pretraining.
        test_on: `unseen` tests questions that only held-out words answer; `mixed`, all kinds.
        protocol: `separate_images` keeps the dataset's own splits, and their evaluation images
            out of pretraining. `authors` pools the splits, deals them anew by question, and
            pretrains on every image.
        held_out: The words, as a list or a file with one a line. The default draws them.
        split_seed: Draws the words and, for `authors`, the questions.
        draw: Which part of the words to hold out, from 0.
        draws: Into how many parts the words are dealt.
        new_words: Hold the words out of ClozePretraining too, along with the same share of the
            visual words that answer no question. The run folder lists both in new_words.txt.
    """

    def __init__(
        self,
        dataset: Path | Dataset,
        visual_genome: Path | VisualGenome,
        test_on: Literal["unseen", "mixed"] = "unseen",
        protocol: Literal["separate_images", "authors"] = "separate_images",
        held_out: list[str] | Path | None = None,
        split_seed: int = 0,
        draw: int = 0,
        draws: int = 4,
        new_words: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__(dataset, **settings)
        if not 0 <= draw < draws or split_seed < 0:
            raise InputError(f"data.draw must be from 0 to {draws - 1}, and split_seed 0 or more.")
        self.test_on, self.protocol = test_on, protocol
        self.held_out = None if held_out is None else _spelled(held_out)
        self.new_words = new_words
        self.split_seed, self.draw, self.draws = split_seed, draw, draws
        self.regions = VisualGenomeDataModule(
            visual_genome, self.dataset, protocol == "authors", **self.shared_settings()
        )
        self.visual_genome = self.regions.visual_genome
        self.find_regions = lambda: ClozeDataModule(self.withheld, **settings_of(self.regions))

    def check(self) -> None:
        questions, regions = (
            lambda: self.dataset.require("train", "val"),
            self.visual_genome.annotations,
        )
        check_all({"--data.dataset": questions, "--data.visual_genome": regions})
        super().check()

    @cached_property
    def held_out_words(self) -> list[str]:
        """Drawn words also become the `held_out` setting, so that checkpoints record them."""
        visual = self.regions.corpus.words.all
        if self.held_out is None:
            self.held_out = self._drawn(eligible_words(visual, self._questions_of_word))
        if unknown := sorted(set(self.held_out) - set(visual)):
            raise InputError(
                f"data.held_out has {some_of(unknown)}, which {self.visual_genome.root} does not "
                "give as visual words, so no model could learn them. Remove them from the list."
            )
        return self.held_out

    @cached_property
    def _questions_of_word(self) -> Counter[str]:
        return questions_answered(self.table(s) for s in SPLITS if self.has_answers(s))

    def _drawn(self, words: Sequence[str]) -> list[str]:
        """One of `draws` equal parts. Parts never overlap."""
        return sorted(shuffled(words, self.split_seed)[self.draw :: self.draws])

    @cached_property
    def withheld(self) -> list[str]:
        """With the idle words, this list tells no more of the answers than pretraining's does."""
        if not self.new_words:
            return []
        idle = [word for word in self.regions.corpus.words.all if not self._questions_of_word[word]]
        return sorted({*self.held_out_words, *self._drawn(idle)})

    def images_trained_on(self) -> list[str]:
        return self.training_images()

    @cached_property
    def _parts(self) -> OOVTables:
        self.dataset.require("train", "val")
        parts = self._dealt_by_question() if self.protocol == "authors" else self._own_splits()
        if not answered_with(parts.test, self.held_out_words).any():
            raise InputError(
                f"No test question in {self.dataset.root} has a held-out word as an answer. "
                "Choose another data.draw, or give data.held_out."
            )
        return parts

    def _own_splits(self) -> OOVTables:
        train, val = super().split_for_fit()
        train, selection = (t[~answered_with(t, self.held_out_words)] for t in (train, val))
        return OOVTables(train, selection, val, self.table(self.reported_split))

    def _dealt_by_question(self) -> OOVTables:
        pool = self.table(*(split for split in SPLITS if self.has_answers(split)))
        order = np.random.default_rng(self.split_seed).permutation(len(pool))
        marked = answered_with(pool, self.held_out_words)[order]
        train, val = np.split(order[~marked], [int(0.9 * (~marked).sum())])
        test, tuning = np.split(order[marked], [int(0.8 * marked.sum())])
        if self.test_on == "mixed":
            moved, train = np.split(train, [len(test) // 2])
            test = np.concatenate([test, moved])
            moved, val = np.split(val, [len(tuning) // 2])
            tuning = np.concatenate([tuning, moved])
        parts = OOVTables(*(pool[np.sort(rows)] for rows in (train, val, tuning, test)))
        return parts._replace(selection=parts.selection[~also_in(parts.selection, parts.test)])

    def split_for_fit(self) -> FitTables:
        return FitTables(self._parts.train, self._parts.selection)

    def _unseen(self, table: Table) -> np.ndarray:
        """Questions with a held-out answer, and none that training could have taught."""
        taught = answered_with(table, self.training_answers())
        return answered_with(table, self.held_out_words) & ~taught

    def _tested(self, table: Table) -> Table:
        kept = table[self._unseen(table)] if self.test_on == "unseen" else table
        if not len(kept):
            raise InputError("No question has held-out answers only. Set data.test_on to mixed.")
        return kept

    @cached_property
    def reported(self) -> Table:
        return self._tested(self._parts.test)

    @cached_property
    def submitted(self) -> Table:
        return self.reported

    @property
    def submitted_split(self) -> Split:
        return self.reported_split

    @property
    def tuning(self) -> Table:
        return self._tested(self._parts.tuning)

    def make_schema(self, known_words: Sequence[str]) -> Schema:
        """The candidates are the visual words and the training answers."""
        visual = [word for word in self.regions.corpus.words.all if word not in self.withheld]
        answers = answer_list(visual, self.training_answers(), self.dataset.rule)
        return replace(super().make_schema(known_words), answers={ANSWER_HEAD: answers})

    def save_into(self, run_folder: Path) -> None:
        write_text(run_folder / "held_out.txt", "\n".join([*self.held_out_words, ""]))
        if self.new_words:
            write_text(run_folder / "new_words.txt", "\n".join([*self.withheld, ""]))

    def breakdown(self, table: Table, scores: Sequence[float]) -> dict[str, Any]:
        """The paper's subsets. A question with both kinds of held-out word counts as neither."""
        each, words, held = np.array(scores), self.regions.corpus.words, set(self.held_out_words)
        unseen, seen = self._unseen(table), ~answered_with(table, held)
        subsets = {
            "total": np.ones(len(table), bool),
            "object": unseen & ~answered_with(table, held.intersection(words.attributes)),
            "attribute": unseen & ~answered_with(table, held.intersection(words.objects)),
            "unseen": unseen,
            "seen": seen,
            "seen_visual": seen & answered_with(table, words.all),
        }
        result: dict[str, Any] = {name: percent(each[rows]) for name, rows in subsets.items()}
        both = [result["seen"], result["unseen"]]
        result["harmonic_mean"] = None if None in both else round(harmonic_mean(both), 2)
        result["subset_questions"] = {name: int(rows.sum()) for name, rows in subsets.items()}

        by_answer = defaultdict(list)
        for answers, score in zip(table.answers[unseen].rows(), each[unseen], strict=True):
            given = [word for word in map(plain_spelling, answers) if word in held]
            by_answer[max(given, key=given.count)].append(score)
        result["by_answer"] = {
            word: {"score": percent(by_answer[word]), "questions": len(by_answer[word])}
            for word in sorted(by_answer, key=lambda word: (-len(by_answer[word]), word))
        }
        return result


def _spelled(words: list[str] | Path) -> list[str]:
    if not (spelled := sorted(set(map(plain_spelling, read_words(words, "data.held_out"))) - {""})):
        raise InputError(f"data.held_out {words} has no words. Write a word or phrase a line.")
    return spelled
