"""The commands and the Python of the README and docs/ run as they are written.

Only sizes are added. Left out are the pages of measurements, and what needs several devices.
"""

import re
import shlex
import shutil

import numpy as np
import pytest
import yaml

from datamodules.features.spec import DEFAULT_BACKBONE
from datamodules.word_vectors import DEFAULT_WORD_VECTORS
from tests.generated import read_csv
from tests.helpers import CONFIGS, REPOSITORY, run
from tests.test_download import server  # noqa: F401
from tests.test_import import drawn, write_tsv

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
RUN = [page for page in PAGES if page.stem not in ("results", "speed", "formats")]
STAGES = ("pretrain_model", "source_model", "align_model")


@pytest.fixture
def desk(project, tmp_path, monkeypatch):
    """A working folder with all that the pages name. It has no configs/, as after an install."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WANDB_MODE", "offline")
    shutil.copytree(project.data, "data")
    for name, original in {"BIG": "vqa", "mine": "mine", "regions": "visual_genome"}.items():
        shutil.copytree(project.data / original, name)
    for name, tiny in {DEFAULT_BACKBONE: "siglip", DEFAULT_WORD_VECTORS: "bert"}.items():
        shutil.copytree(project.root / tiny, name)
    for copy in ("mine/images/desk.jpg", "desk.jpg"):
        shutil.copy("mine/images/test0.jpg", copy)
    (tmp_path / "words.txt").write_text("stapler\nhole punch\n")
    rows = [
        row
        for split in ("train", "val", "test")
        for row in read_csv(tmp_path / "mine" / f"{split}.csv")
    ]
    stems = sorted({row[0].removeprefix("images/").removesuffix(".jpg") for row in rows})
    for folder in ("grids", "published"):
        (tmp_path / folder).mkdir()
    write_tsv(
        tmp_path / "published" / "a.tsv",
        dict(zip(stems, drawn([2] * len(stems)).values(), strict=True)),
    )
    shutil.make_archive("trainval_36", "zip", "published")
    for number, stem in enumerate(stems):
        np.save(f"grids/{stem}", np.full((1, 2, 2, 5), number, np.float32))
    return tmp_path


def sizes_for(words, project):
    configs = [word.removeprefix("configs/") for word in words if word.endswith(".yaml")]
    settings = {}
    for name in configs:
        settings |= yaml.safe_load((CONFIGS / name).read_text())
    stages = [stage for stage in STAGES if settings.get(stage)]
    held_out = ['--data.held_out=["green"]', "--data.visual_genome.min_count=1"]
    held_out *= any("oov" in name for name in configs)
    if any(name.startswith("transfer") for name in configs):
        return [*project.tiny(*stages, grid=0), *held_out, "--data.visual_genome.min_group=2"]
    if any(name.startswith(("open_", "da_custom")) for name in configs):
        return [*project.open_sizes(*stages), *held_out]
    return project.tiny(*stages) if configs else []


@pytest.mark.parametrize("page", RUN, ids=lambda page: page.stem)
def test_a_page(page, project, desk, server):  # noqa: F811
    text = page.read_text("utf-8").replace("\\\n", "")
    commands = list(
        map(shlex.split, re.findall(r"^(?:python cli\.py|vqa-transfer) (.*)", text, re.M))
    )
    examples = re.findall(r"```python\n(.*?)```", text, re.S)
    assert commands or examples
    for words in commands:
        if "ddp" in words or words[0] in ("demo", "sweep"):
            continue  # test_distributed.py, test_fit.py and test_study.py run these.
        if words[0] == "download" and words[1] != "vizwiz":
            words = [words[0], "vizwiz", *words[2:]]  # The one that the local server has
        if words[0] == "fit":
            words += sizes_for(words, project)
        words += {
            "download": [server.mirror, "--output=downloaded"],
            "extract": ["--backbone", project.root / "siglip", "--windows", 1, 2],
        }.get(words[0], [])
        run(*words)
    for example in examples:
        exec(example, {})


@pytest.mark.parametrize("page", [*PAGES, REPOSITORY / "CHANGELOG.md"], ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}
