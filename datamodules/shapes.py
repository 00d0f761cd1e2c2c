"""A generated two-domain dataset of coloured shapes, in the official VQA v2 and VizWiz layouts.

The source is sharp, centred and plainly worded. The target is dim, blurred and off centre, its
questions are conversational, and some of its pictures show nothing.
"""

import itertools
import json
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from PIL import Image, ImageDraw, ImageEnhance, ImageFilter

from datamodules.readers.vqa import COCO_SPLITS

SIZE = 128
COLOURS = {"red": "#d62020", "green": "#20a030", "blue": "#2040d6", "yellow": "#f0d020"}
CORNERS = {"circle": 48, "square": 4, "triangle": 3}
DOUBTS = ("not sure", "unknown", "hard to say", "no idea", "something")
SOURCE_WORDING = {
    "colour": ["What color is the {shape}?", "What is the color of the shape?"],
    "shape": ["What shape is shown?", "Which shape is {colour}?"],
    "count": ["How many shapes are there?", "How many {shape}s are in the picture?"],
    "verify": ["Is there a {guess} shape?", "Is the shape {guess}?"],
}
TARGET_WORDING = {
    "colour": ["Hi, can you tell me what color this is?", "Color of this one please, thanks."],
    "shape": ["I can't feel the edges, what is this thing?", "Okay, what am I holding here?"],
    "count": ["Could you count these for me?", "Sorry, how many have I got here?"],
    "verify": ["I need the {guess} one, is this it?", "Please tell me if this is {guess}."],
}


class Scene(NamedTuple):
    shape: str
    colour: str
    objects: int

    @classmethod
    def random(cls, chance: Random) -> "Scene":
        return cls(chance.choice([*CORNERS]), chance.choice([*COLOURS]), chance.randint(1, 3))

    def draw(self, chance: Random, background: Any) -> Image.Image:
        image = Image.new("RGB", (SIZE, SIZE), background)
        for x, y in chance.sample([(34, 34), (94, 34), (34, 94), (94, 94)], self.objects):
            circle = x + chance.randint(-4, 4), y + chance.randint(-4, 4), chance.randint(20, 27)
            ImageDraw.Draw(image).regular_polygon(
                circle, CORNERS[self.shape], chance.randint(-15, 15), COLOURS[self.colour]
            )
        return image

    def ask(self, kind: str, wording: dict[str, list[str]], chance: Random) -> list[str]:
        """A question, its answer and the answer's type."""
        guess = chance.choice([self.colour, chance.choice([*COLOURS])])
        question = chance.choice(wording[kind]).format(guess=guess, **self._asdict())
        answer, answer_type = {
            "colour": (self.colour, "other"),
            "shape": (self.shape, "other"),
            "count": (str(self.objects), "number"),
            "verify": ("yes" if guess == self.colour else "no", "yes/no"),
        }[kind]
        return [question, answer, answer_type]


def _votes(answer: str, chance: Random) -> list[dict[str, Any]]:
    """Ten generated answers, a few of which dissent."""
    draws = (int(100 * chance.random()) for _ in range(10))
    answers = [answer if draw < 90 else DOUBTS[draw % len(DOUBTS)] for draw in draws]
    return [{"answer": text, "answer_confidence": "yes"} for text in answers]


def write_vqa(root: Path, images: dict[str, int], seed: int = 0) -> None:
    """The source, with this many images in each split and four questions an image."""
    chance, numbers = Random(seed), itertools.count(1)
    for split, count in images.items():
        name = COCO_SPLITS[split]
        (root / name).mkdir(parents=True, exist_ok=True)
        questions, annotations = [], []
        for number in itertools.islice(numbers, count):
            scene = Scene.random(chance)
            scene.draw(chance, "white").save(root / name / f"COCO_{name}_{number:012}.jpg")
            for place, kind in enumerate(SOURCE_WORDING):
                question, answer, answer_type = scene.ask(kind, SOURCE_WORDING, chance)
                ids = {"image_id": number, "question_id": number * 1000 + place}
                votes = [v | {"answer_id": n} for n, v in enumerate(_votes(answer, chance), 1)]
                questions.append(ids | {"question": question})
                annotations.append(
                    ids
                    | {"question_type": kind, "answer_type": answer_type}
                    | {"multiple_choice_answer": answer, "answers": votes}
                )
        _save(root / f"v2_OpenEnded_mscoco_{name}_questions.json", {"questions": questions})
        if split != "test":
            _save(root / f"v2_mscoco_{name}_annotations.json", {"annotations": annotations})


def write_vizwiz(root: Path, images: dict[str, int], seed: int = 1) -> None:
    """The target, with one question an image. Test's answers stand in their own file."""
    chance = Random(seed)
    for split, count in images.items():
        (root / split).mkdir(parents=True, exist_ok=True)
        entries = []
        for number in range(count):
            scene, name = Scene.random(chance), f"VizWiz_{split}_{number:08}.jpg"
            kind = chance.choice([*TARGET_WORDING])
            question, answer, answer_type = scene.ask(kind, TARGET_WORDING, chance)
            if chance.random() < 0.2:
                scene, answer, answer_type = scene._replace(objects=0), *["unanswerable"] * 2
            _photograph(scene, chance).save(root / split / name)
            entries.append(
                {"image": name, "question": question, "answers": _votes(answer, chance)}
                | {"answer_type": answer_type, "answerable": int(scene.objects > 0)}
            )
        if split == "test":
            _save(root / "VQA_test.json", entries)
            entries = [{key: entry[key] for key in ("image", "question")} for entry in entries]
        _save(root / "Annotations" / f"{split}.json", entries)


def _photograph(scene: Scene, chance: Random) -> Image.Image:
    table = tuple(chance.randint(110, 150) + warmth for warmth in (25, 5, -15))
    shift = chance.randint(-8, 8), chance.randint(-8, 8)
    image = scene.draw(chance, table).rotate(
        chance.uniform(-20, 20), translate=shift, fillcolor=table
    )
    image = image.filter(ImageFilter.GaussianBlur(chance.uniform(0.5, 2)))
    return ImageEnhance.Brightness(image).enhance(chance.uniform(0.6, 1))


def _save(path: Path, content: object) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content), "utf-8")
