import os
from pathlib import Path

import nltk
import pytest
from hypothesis import settings

from tests import generated
from tests.helpers import Project, run

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """A working folder with generated data/, a tiny backbone, a tiny WordNet and a cache."""
    root = tmp_path_factory.mktemp("project")
    generated.write_all(root)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        patch.setenv("VQA_TRANSFER_CACHE", str(root / "cache"))
        patch.setenv("NLTK_DATA", str(root / "nltk_data"))
        nltk.data.path.insert(0, str(root / "nltk_data"))
        yield Project(root)


@pytest.fixture(scope="session")
def adapted(project):
    """The best.ckpt of a short run of da_small.yaml from VQA v2 to a user's folder."""
    return project.adapt("--trainer.max_steps=40")


@pytest.fixture(scope="session")
def tied(project):
    """The best.ckpt of a short run of da_custom.yaml."""
    return run("fit", *project.open_adaptation("--trainer.max_steps=40"))


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("VQA_TRANSFER_DATA"):
        pytest.skip("set VQA_TRANSFER_DATA to a folder of real samples")
    return Path(os.environ["VQA_TRANSFER_DATA"])
