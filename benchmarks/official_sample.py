"""Deal the official-format questions that have images in a sample folder into train and val.

Only val questions come with images there, so this is a check that configs/da_vizwiz.yaml runs on
real files, not a measurement. It writes OUTPUT/vqa and OUTPUT/vizwiz.
"""

import json
import shutil
from pathlib import Path
from typing import Any

from cli import call_with
from datamodules import VizWiz, VQAv2
from datamodules.cache import write_text
from datamodules.readers.vqa import COCO_SPLITS


def official_sample(data: Path, output: Path) -> None:
    """Write small VQA v2 and VizWiz folders from real questions and photographs.

    Args:
        data: The folder with vqa/, coco/images/ and vizwiz/.
        output: Receives vqa/ and vizwiz/.
    """
    _deal_vqa(VQAv2(data / "vqa", data / "coco" / "images"), output / "vqa")
    vizwiz = VizWiz(data / "vizwiz")
    entries = [e for e in vizwiz.annotations("val")[0].json() if e["image"] in vizwiz.files]
    write_text(output / "vizwiz" / "val.json", json.dumps(entries[::4]))
    write_text(
        output / "vizwiz" / "train.json", json.dumps([e for n, e in enumerate(entries) if n % 4])
    )
    for entry in entries:
        shutil.copyfile(vizwiz.files[entry["image"]].path, output / "vizwiz" / entry["image"])


def _deal_vqa(vqa: VQAv2, output: Path) -> None:
    def split_of(entry: dict[str, Any]) -> str:
        return COCO_SPLITS["train" if entry["image_id"] % 4 else "val"]

    for file, key in zip(vqa.annotations("val"), ("questions", "annotations"), strict=True):
        content = file.json()
        for split in ("train2014", "val2014"):
            part = content | {key: [entry for entry in content[key] if split_of(entry) == split]}
            write_text(output / file.name.replace("val2014", split), json.dumps(part))
    for entry in content[key]:
        name = f"COCO_val2014_{entry['image_id']:012}.jpg"
        shutil.copyfile(vqa.files[name].path, output / name.replace("val2014", split_of(entry)))


if __name__ == "__main__":
    call_with(official_sample)
