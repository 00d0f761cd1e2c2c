"""The commands and the Python of docs/own-data.md run as they are written."""

import re
import shlex
import shutil

from tests.helpers import CONFIGS, REPOSITORY, run


def test_the_page_on_your_own_data(project, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(CONFIGS, "configs")
    shutil.copytree(project.data / "vqa", "BIG")
    shutil.copytree(project.data / "mine", "mine")
    shutil.copy("mine/images/test0.jpg", "mine/images/desk.jpg")
    page = (REPOSITORY / "docs" / "own-data.md").read_text("utf-8").replace("\\\n", "")

    commands = [shlex.split(line) for line in re.findall(r"^python cli\.py (.*)", page, re.M)]
    assert {words[0] for words in commands} == {"fit", "test", "predict", "score", "ask", "extract"}
    for words in commands:
        stages = [] if "configs/methods/target_only.yaml" in words else ["source_model"]
        small = {
            "fit": project.tiny(*stages),
            "extract": ["--backbone", project.backbone, "--windows", 1, 2],
        }
        run(*words, *small.get(words[0], []))

    capsys.readouterr()
    [example] = re.findall(r"```python\n(.*?)```", page, re.S)
    exec(example, {})
    assert len(capsys.readouterr().out.splitlines()) == 3
