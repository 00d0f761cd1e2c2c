"""`cli.py download`, against a server on this machine that misbehaves on request."""

import io
import logging
import os
import shutil
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from datamodules import VizWiz, transfers
from datamodules.download import READERS
from tests.helpers import error_of, run


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path.lstrip("/")
        if name not in server.files:
            self.send_error(404)
            return
        content, asked = server.files[name], self.headers["Range"]
        start = int(asked[len("bytes=") : -1]) if asked and server.knows_ranges else 0
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", len(content) - start)
        self.send_header("ETag", f'"{hash(content)}"')
        self.end_headers()
        server.starts.append((name, start))
        self.wfile.write(content[start : min(start + server.drops_after, server.stalls_at)])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(project, monkeypatch):
    monkeypatch.setattr(transfers.time, "sleep", lambda _: None)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.handle_error = lambda *_: None  # A client that only wants the size hangs up.
    vizwiz = VizWiz(project.data / "vizwiz")
    annotations = {
        f"{split}.json": vizwiz.files[f"{split}.json"].read() for split in ("train", "val")
    }
    server.files = {"Annotations.zip": zipped(annotations | {"test.json": "[]"})}
    server.files["VQA_test.json"] = annotations["val.json"]
    for split in ("train", "val", "test"):
        server.files[f"{split}.zip"] = zipped({f"{split}/0.jpg": os.urandom(500_000)})
    server.drops_after = server.stalls_at = 10**9
    server.knows_ranges, server.starts = True, []
    server.mirror = f"--mirror=http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def saved(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def test_dropped_connections_resume_and_the_size_comes_first(server, tmp_path, caplog):
    server.drops_after = 150_000
    with caplog.at_level(logging.INFO):
        run("download", "vizwiz", server.mirror, "--output", tmp_path, "--dry_run")
    assert "0.5 MB" in caplog.text and not saved(tmp_path)
    run("download", "vizwiz", server.mirror, "--output", tmp_path)
    assert saved(tmp_path) == server.files
    assert sum(start > 0 for name, start in server.starts if name == "val.zip") >= 3
    assert VizWiz(tmp_path).annotations("test")[0].name == "VQA_test.json"
    server.starts.clear()
    run("download", "vizwiz", server.mirror, "--output", tmp_path)
    assert not server.starts
    (tmp_path / "val.zip").write_bytes(server.files["val.zip"][:100])
    assert "val.zip is cut short" in error_of(
        "download", "vizwiz", server.mirror, "--output", tmp_path
    )


@pytest.mark.parametrize("then", ["resumes", "knows no ranges", "has a new version"])
def test_the_same_command_carries_on_after_a_stall(server, tmp_path, then):
    server.stalls_at = 300_000
    download = "download", "vizwiz", server.mirror, "--output", tmp_path
    assert "carries on" in error_of(*download)
    assert not (tmp_path / "train.zip").exists()
    server.stalls_at, server.knows_ranges = 10**9, then != "knows no ranges"
    if then == "has a new version":
        server.files["train.zip"] = zipped({"train/0.jpg": os.urandom(500_000)})
    server.starts.clear()
    run(*download)
    assert saved(tmp_path) == server.files
    assert any(start for _, start in server.starts) == (then == "resumes")


def test_a_damaged_archive_is_not_kept(server, tmp_path):
    whole = server.files["val.zip"]
    server.files["val.zip"] = whole[:1000] + bytes(10) + whole[1010:]
    assert "checksum" in error_of("download", "vizwiz", server.mirror, "--output", tmp_path)
    assert saved(tmp_path).keys() == {"Annotations.zip", "train.zip"}


def test_absent_files_and_too_little_disk(server, tmp_path, monkeypatch):
    download = "download", "vizwiz", server.mirror, "--output", tmp_path
    del server.files["VQA_test.json"], server.files["val.zip"]
    assert "does not offer" in error_of(*download)
    with monkeypatch.context() as patch:
        patch.setattr(
            shutil, "disk_usage", lambda path, real=shutil.disk_usage: real(path)._replace(free=9)
        )
        assert "Make room" in error_of(*download, "--no-images")
    assert not saved(tmp_path)
    run(*download, "--splits", "train", "test")
    assert saved(tmp_path) == server.files


@pytest.mark.parametrize("dataset", ["vqa", "visual-genome"])
def test_the_other_datasets_arrive_where_their_readers_find_them(
    server, project, tmp_path, dataset
):
    reader = READERS[dataset]
    kind = reader.VQAv2 if dataset == "vqa" else reader.VisualGenome
    local = kind(root=project.data / dataset.replace("-", "_")).files
    everything = zipped({name: file.read() for name, file in local.items()})
    urls = [url for split in ("train", "val", "test") for url in reader.addresses(split, True)]
    server.files = {url.rpartition("/")[2]: everything for url in urls}
    run("download", dataset, server.mirror, "--output", tmp_path)
    assert saved(tmp_path) == server.files and kind(root=tmp_path).files.keys() == local.keys()
