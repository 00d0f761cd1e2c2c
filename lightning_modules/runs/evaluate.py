"""`cli.py test`, `validate` and `predict`: a checkpoint's answers to a dataset's questions."""

import json
import logging
from abc import abstractmethod
from itertools import compress
from pathlib import Path
from typing import Any

from pytorch_lightning.cli import LightningArgumentParser

from datamodules.cache import write_text
from datamodules.description import describe
from datamodules.errors import InputError
from datamodules.questions import QuestionDataModule
from datamodules.readers.dataset import SPLITS
from datamodules.readers.vizwiz import VizWiz
from datamodules.scoring.reliability import accuracy_by_coverage, calibration_error
from datamodules.scoring.summary import answerability, percent, percent_by
from datamodules.splits import answered_with, on_images, question_digests
from datamodules.table import Table, annotations_key
from datamodules.vocabulary import ANSWER_HEAD
from datamodules.word_lists import read_words
from lightning_modules.assembly import ensemble_of
from lightning_modules.checkpoint import Checkpoint
from lightning_modules.evaluation import Evaluation, Prediction
from lightning_modules.runs.command import Command
from lightning_modules.runs.folders import (
    CONFIG,
    LAST,
    PREDICTIONS,
    SCORES,
    is_finished,
    new_folder,
)
from lightning_modules.runs.progress import StepBar
from lightning_modules.runs.ranks import Ranks

log = logging.getLogger(__name__)


class _Evaluate(Command):
    saved_sections = ("data",)
    checkpoint_help = "The trained model. It also says which data to use, unless you do."
    usage = "Give a trained model as --ckpt_path, such as a run folder's best.ckpt."
    datamodule: QuestionDataModule

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument(
            "--ensemble",
            type=Path,
            nargs="+",
            help="Further checkpoints, whose probabilities are averaged with the first's.",
        )
        parser.add_argument(
            "--answers",
            type=Path | None,
            help="A file of further candidates, with a word or phrase a line.",
        )
        parser.add_argument(
            "--output",
            type=Path | None,
            help="Where to write. The default is a new folder beside the checkpoint.",
        )

    @abstractmethod
    def questions(self) -> Table:
        """The questions to answer."""

    @abstractmethod
    def part(self) -> str:
        """Names the store of those images that training did not need."""

    @abstractmethod
    def conclude(self, table: Table, predictions: list[Prediction]) -> object:
        """Write the results, and return what is to be printed."""

    def run(self) -> object:
        if not self.config.ckpt_path:
            raise InputError(self.usage)
        paths = [self.config.ckpt_path, *(self.config.ensemble or ())]
        self.checkpoints = [Checkpoint(path) for path in paths]
        for run in (checkpoint.path.parent for checkpoint in self.checkpoints):
            if (run / CONFIG).exists() and (run / LAST).exists() and not is_finished(run):
                log.warning("%s has not finished training. Its `fit` command carries on.", run)
        self.added = read_words(self.config.answers, "--answers") if self.config.answers else []
        is_moved = any(arg.startswith("--data.backbone") for arg in self.args)
        backbone, cache = self.datamodule.backbone if is_moved else None, self.datamodule.cache
        self.network = ensemble_of(self.checkpoints, self.added, backbone=backbone, cache=cache)
        if any(arg.startswith(("--data.draw", "--data.held_out")) for arg in self.args):
            raise InputError("The held-out words are the checkpoint's. Choose them in `fit`.")
        if not isinstance(self.datamodule, QuestionDataModule):
            raise InputError(f"`{self.name}` needs questions. Give their dataset as --data.")
        table, data = self.questions(), self.datamodule
        if data.dataset.variant(data.submitted_split):
            message = "%s holds several splits: %d of its questions are answered. A file that is "
            log.warning(message + "named test is taken whole.", data.dataset.root, len(table))
        data.schema = self.network.schema
        examples = data.examples_for(table, self.part())  # Extracts before the ranks join.

        bar = [] if self.config.trainer.enable_progress_bar is False else [StepBar("Answering")]
        ranks = Ranks(self.bare_trainer())
        data.trainer = self.bare_trainer(callbacks=bar, fast_dev_run=False)
        batches: Any = data.trainer.predict(
            Evaluation(self.network), data.evaluation_loader(examples)
        )
        predictions = sorted(ranks.gather([one for batch in batches for one in batch]))
        if not ranks.is_first:
            return None
        return self.conclude(table, predictions)

    def new_output_folder(self) -> Path:
        parent = self.config.trainer.default_root_dir or self.checkpoints[0].path.parent
        return new_folder(Path(parent), self.name)


class Validate(_Evaluate):
    """Score a checkpoint on the questions that chose it, for tuning."""

    def questions(self) -> Table:
        self.split = "validation"
        return self.datamodule.tuning

    def part(self) -> str:
        return "val"

    def conclude(self, table: Table, predictions: list[Prediction]) -> dict[str, Any]:
        records, rule = table.records(), self.datamodule.dataset.rule
        expected = [record.answers for record in records]
        scores = list(map(rule.score, (one.answer for one in predictions), expected))
        constant, constant_score = rule.best_constant(expected)
        result: dict[str, Any] = {
            "overall": percent(scores),
            "by_answer_type": percent_by(table.answer_type.first(), scores),
            "ceiling": percent(rule.ceiling(self.network.answers, expected)),
            "best_constant": {"answer": constant, "score": percent([constant_score])},
        }
        if (table.answerable >= 0).all():
            confidence = [one.answerable for one in predictions]
            result["answerability"] = answerability(table.answerable.tolist(), confidence)
        probabilities = [one.probability for one in predictions]
        result["calibration_error"] = calibration_error(probabilities, scores)
        result["accuracy_by_coverage"] = accuracy_by_coverage(probabilities, scores)
        met = [name for one in self.checkpoints for name in one.facts.get("trained_on", ())]
        met += self.datamodule.images_trained_on()
        unshared = ~on_images(table, met, self.datamodule.dataset.image_key)
        if not unshared.all():
            theirs = percent(compress(scores, unshared))
            result["unshared_images"] = {"overall": theirs, "questions": int(unshared.sum())}
        result |= self.datamodule.breakdown(table, scores)
        result |= {"questions": len(table), "split": self.split, "rule": rule.name}

        first = self.checkpoints[0]
        taught = answered_with(table, first.facts.get("taught", first.schema.answers[ANSWER_HEAD]))
        lines = (
            {"image": r.image, "question": r.question, "answers": r.answers}
            | {"answer": one.answer, "probability": round(one.probability, 4), "score": score}
            | {"unseen": not is_taught}
            for r, one, score, is_taught in zip(records, predictions, scores, taught, strict=True)
        )
        inputs = {
            "checkpoints": [checkpoint.identity for checkpoint in self.checkpoints],
            "added_answers": len(self.added),
            "data": describe(self.datamodule),
            "annotations": annotations_key(self.datamodule.dataset, *SPLITS),
        }
        try:
            folder = self.config.output or self.new_output_folder()
            write_text(folder / PREDICTIONS, "".join(f"{json.dumps(line)}\n" for line in lines))
            write_text(folder / SCORES, json.dumps(result | inputs, indent=2))
            log.info("The scores and every answer are in %s", folder)
        except OSError as error:  # A read-only checkpoint folder must not cost the score.
            log.warning("The answers were not saved (%s). Choose a folder with --output.", error)
        return result


class Test(Validate):
    """Score a checkpoint on test or, where test has no answers, on val."""

    def questions(self) -> Table:
        table, self.split = self.datamodule.reported, self.datamodule.reported_split
        reported = set(question_digests(table))
        for checkpoint in self.checkpoints:
            if shared := reported.intersection(checkpoint.facts.get("chosen_on", ())):
                raise InputError(
                    f"{checkpoint.path} was chosen on {len(shared):,} of the {self.split} "
                    f"questions in {self.datamodule.dataset.root}, so their score would flatter "
                    "it. Give test questions that it has not met, or use `validate`."
                )
        return table

    def part(self) -> str:
        return self.datamodule.reported_split


class Predict(_Evaluate):
    """Write the submission file for test or, where there is no test, for val."""

    def questions(self) -> Table:
        return self.datamodule.submitted

    def part(self) -> str:
        return self.datamodule.submitted_split

    def conclude(self, table: Table, predictions: list[Prediction]) -> Path:
        dataset = self.datamodule.dataset
        path = self.config.output or self.new_output_folder()
        path = path / "submission.json" if path.is_dir() or not path.suffix else path
        named = list(zip(map(dataset.entry, table.records()), predictions, strict=True))
        write_text(path, json.dumps([entry | {"answer": one.answer} for entry, one in named]))
        if isinstance(dataset, VizWiz):
            confidences = [entry | {"answerable": one.answerable} for entry, one in named]
            write_text(
                second := path.with_stem(f"{path.stem}_answerability"), json.dumps(confidences)
            )
            log.info("The answerability task's submission is %s", second)
        return path
