"""Kills, a full disk and a second process cost no finished work and corrupt nothing."""

import os
import resource
import shutil
import struct
import subprocess
import sys
import tracemalloc
import zlib
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

from datamodules.features.store import FeatureStore
from datamodules.features.writer import IMAGES_BETWEEN_SAVES, StoreWriter
from lightning_modules import Answerer
from lightning_modules.checkpoint import Checkpoint
from tests.helpers import REPOSITORY, command, error_of, run, same_weights, weights
from tests.test_download import saved, server  # noqa: F401
from tests.test_import import drawn, write_tsv


def killed_until_done(calls, *arguments):
    script = [sys.executable, "-m", "tests.killing", *map(str, (calls, *arguments))]
    settings = {"PYTHONPATH": str(REPOSITORY), "OMP_NUM_THREADS": "1", "TQDM_DISABLE": "1"}
    done = subprocess.run(
        script, env=os.environ | settings, capture_output=True, text=True, timeout=280
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert int(done.stdout.split()[-1]) >= 3


@contextmanager
def disk_full_at(size):
    """No file can grow past this size."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def assert_same_store(first, second):
    first, second = FeatureStore(first), FeatureStore(second)
    assert first.names == second.names
    for name, array in first.arrays.items():
        np.testing.assert_allclose(array * 1.0, second.arrays[name] * 1.0, atol=0.02)


@pytest.fixture(params=["extract", "import-features"])
def storing(request, project, tmp_path):
    """A command that makes a store, less the store's path."""
    if request.param == "extract":
        images = project.data / "mine" / "images"
        return "extract", "--images", images, "--backbone", project.backbone, "--output"
    return "import-features", write_tsv(tmp_path / "f.tsv", drawn([30] * 600)), "--output"


def test_a_store_survives_kills(storing, tmp_path):
    run(*storing, tmp_path / "whole.h5")
    killed_until_done(
        200 if storing[0] == "extract" else 1200, *storing, tmp_path / "out" / "killed.h5"
    )
    assert_same_store(tmp_path / "whole.h5", tmp_path / "out" / "killed.h5")
    assert {path.name for path in (tmp_path / "out").iterdir()} <= {"killed.h5", ".killed.h5.lock"}


def test_a_store_survives_a_full_disk(storing, tmp_path):
    run(*storing, tmp_path / "whole.h5")
    with disk_full_at(20_000):
        error = error_of(*storing, tmp_path / "full.h5")
    assert "full.h5" in error and "Make room" in error and not (tmp_path / "full.h5").exists()
    run(*storing, tmp_path / "full.h5")
    assert_same_store(tmp_path / "whole.h5", tmp_path / "full.h5")


def test_a_download_survives_a_full_disk_and_kills(server, tmp_path):  # noqa: F811
    download = "download", "vizwiz", server.mirror, "--output", tmp_path
    with disk_full_at(200_000):
        assert "Make room" in error_of(*download)
    killed_until_done(8, *download)
    assert saved(tmp_path) == server.files


def places(folder):
    return f"--data.cache_dir={folder / 'cache'}", f"--trainer.default_root_dir={folder / 'runs'}"


def test_a_fit_from_an_empty_cache_survives_kills(project, tmp_path):
    killed_until_done(250, "fit", *project.adaptation(*places(tmp_path)))
    finished = tmp_path / "runs" / "da_small_0" / "finished"
    assert finished.exists()
    assert all(Checkpoint(path).network for path in tmp_path.rglob("[!.]*.ckpt"))
    whole = weights(project.adapt(*places(tmp_path / "whole")).with_name("last.ckpt"))
    for name, value in weights(finished.with_name("last.ckpt")).items():
        assert (value - whole[name]).abs().mean() < 1e-3  # Another thread count rounds otherwise.


def test_a_full_disk_keeps_the_last_checkpoint(adapted, tmp_path):
    last = shutil.copytree(adapted.parent, tmp_path / "run") / "last.ckpt"
    longer = "fit", "--ckpt_path", last, "--trainer.max_steps=50"
    with disk_full_at(last.stat().st_size // 2):
        assert "Make room" in error_of(*longer)
    assert same_weights(weights(last), weights(adapted.with_name("last.ckpt")))
    assert not (last.parent / "finished").exists()
    run(*longer)
    assert Checkpoint(last).content["global_step"] == 50


def test_two_commands_share_one_empty_cache(project, tmp_path):
    fit = command("fit", *project.open_adaptation(*places(tmp_path)))
    both = [subprocess.Popen(fit, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    errors = "".join(process.communicate(timeout=280)[1] for process in both)
    assert [process.returncode for process in both] == [0, 0], errors[-3000:]
    assert errors.count("Training the source_model") == 1
    assert same_weights(*map(weights, tmp_path.glob("runs/*/best.ckpt")))


def test_an_image_past_the_pixel_limit_is_refused_from_its_header(project, tmp_path):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0))
    (tmp_path / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b""))
    extraction = "--images", tmp_path, "--output", tmp_path / "f.h5", "--backbone", project.backbone
    assert "exceeds limit" in error_of("extract", *extraction)


@pytest.mark.parametrize("model", ["tied", "adapted"])
@pytest.mark.parametrize("question", ["", "?!", "zxqv 何", "word " * 400])
def test_an_empty_unknown_or_long_question_gets_an_answer(request, project, model, question):
    image = project.data / "mine" / "images" / "test0.jpg"
    assert 0 < Answerer(request.getfixturevalue(model)).ask(image, question)[0].probability <= 1


def test_rows_that_were_written_before_the_disk_filled_are_not_written_again(tmp_path, monkeypatch):
    importing = "import-features", write_tsv(tmp_path / "f.tsv", drawn([30] * 600)), "--output"
    run(*importing, tmp_path / "whole.h5")
    written, write = [], StoreWriter.write
    with ExitStack() as limits:

        def filling(writer, name, features):
            written.append(name)
            if len(written) == 400:
                limits.enter_context(disk_full_at(1000))
            write(writer, name, features)

        monkeypatch.setattr(StoreWriter, "write", filling)
        assert "Make room" in error_of(*importing, tmp_path / "full.h5")
    run(*importing, tmp_path / "full.h5")
    assert len(written) <= 400 + 600 - IMAGES_BETWEEN_SAVES
    assert_same_store(tmp_path / "whole.h5", tmp_path / "full.h5")


@pytest.mark.parametrize("name", ["rows.csv", "features.tsv", "features.npy"])
def test_a_file_far_past_its_limit_is_refused_in_little_memory(tmp_path, name):
    with (path := tmp_path / name).open("wb") as file:
        file.truncate(2**33)
    scoring = "score", "--annotations", path, "--predictions", path
    importing = "import-features", path, "--output", tmp_path / "f.h5"
    tracemalloc.start()
    try:
        assert "past the limit" in error_of(*(scoring if name == "rows.csv" else importing))
        assert tracemalloc.get_traced_memory()[1] < 2**28
    finally:
        tracemalloc.stop()
