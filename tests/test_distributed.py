"""DDP on two CPU processes."""

import json
import os
import socket
import subprocess
import sys

import pytest
import torch

from tests.helpers import REPOSITORY, command, read_json, run, run_process, weights

CPU = "--trainer.accelerator=cpu"
TWO = CPU, "--trainer.strategy=ddp", "--trainer.devices=2"

# With plain SGD and no dropout, equal weights after some steps mean equal gradients.
COMPARABLE = [
    CPU,
    "--model.network.dropout=0",
    "--model.network.input_dropout=0",
    "--model.schedule.optimiser=sgd",
    "--model.schedule.learning_rate=0.1",
    "--model.lambda_j=5",
    "--model.lambda_mm=5",
    "--model.lambda_adv=1",
    "--data.source_questions_per_image=2",
]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def as_two_nodes(arguments):
    """Each node's output. Nothing starts one from the other."""
    shared = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    nodes = [
        subprocess.Popen(
            arguments,
            env=shared | {"NODE_RANK": rank},
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        for rank in "01"
    ]
    try:
        outputs = [node.communicate(timeout=200)[0] for node in nodes]
    finally:
        for node in nodes:
            node.kill()
    assert [node.returncode for node in nodes] == [0, 0], [text[-3000:] for text in outputs]
    return outputs


NODES = CPU, "--trainer.strategy=ddp", "--trainer.devices=1", "--trainer.num_nodes=2"


def test_two_ranks_give_the_gradient_of_the_joined_batch(project, adapted):
    start = f"--model.start_from={adapted.with_name('source.ckpt')}"
    alone = project.adapt(start, *COMPARABLE).parent
    shared = run_process("fit", *project.adaptation(start, *COMPARABLE, *TWO)).strip()
    ours = weights(shared.replace("best.ckpt", "last.ckpt"))
    torch.testing.assert_close(ours, weights(alone / "last.ckpt"), atol=2e-5, rtol=1e-4)
    without_mmd = project.adapt(start, *COMPARABLE, "--model.lambda_j=0").with_name("last.ckpt")
    with pytest.raises(AssertionError):
        torch.testing.assert_close(ours, weights(without_mmd), atol=2e-4, rtol=1e-3)


def test_two_nodes_extract_once_and_share_one_run_with_weights_of_zero(project, tmp_path):
    zeros = [f"--model.{name}=0" for name in ("lambda_j", "lambda_mm", "lambda_adv", "gamma_c")]
    places = f"--data.cache_dir={tmp_path / 'cache'}", f"--trainer.default_root_dir={tmp_path}/runs"
    outputs = as_two_nodes(command("fit", *project.adaptation(*zeros, *places, *NODES)))
    assert "".join(outputs).count("Extracting features:   0%") == 2  # The source and the target
    assert [path.name for path in (tmp_path / "runs").iterdir()] == ["da_small_0"]
    assert len(list(tmp_path.glob("cache/stages/*/model.ckpt"))) == 1
    assert run("test", "--ckpt_path", tmp_path / "runs/da_small_0/best.ckpt")["questions"] == 33


# One pair of processes runs all of these, since starting Python takes longer than any of them.
IN_TURN = f"""
import json, sys
sys.path.insert(0, {str(REPOSITORY)!r})
import cli, datamodules.base
datamodules.base.EVALUATION_BATCH = 7
for arguments in json.loads(sys.argv[1]):
    cli.main(arguments)
"""


def test_every_method_trains_and_results_match_one_ranks(project, adapted, tmp_path, monkeypatch):
    fits = [project.adaptation(method=method) for method in ("dann", "adda", "wdgrl", "sdt")]
    fits += [project.transferring(base=base) for base in ("transfer_oov", "transfer_mixed")]
    fits += [project.open_adaptation("--model.replay=0.5")]
    baselines = ("standard", "answer_embedding", "separable", "description_only", "wordnet_only")
    fits += [project.transferring(overlay=f"baselines/{name}") for name in baselines]
    places = f"--data.cache_dir={tmp_path / 'cache'}", f"--trainer.default_root_dir={tmp_path}/runs"
    commands = [["fit", *arguments, *places, *NODES] for arguments in fits]
    commands += [
        [name, f"--ckpt_path={adapted}", f"--output={tmp_path / name}", *NODES]
        for name in ("test", "predict")
    ]
    (script := tmp_path / "in_turn.py").write_text(IN_TURN)
    shared = {"WORLD_SIZE": "2", "LOCAL_RANK": "0"}
    for key, value in shared.items():
        monkeypatch.setenv(key, value)
    as_two_nodes([sys.executable, script, json.dumps(commands)])
    monkeypatch.undo()
    assert len(list(tmp_path.glob("runs/*/finished"))) == len(fits)

    monkeypatch.setattr("datamodules.base.EVALUATION_BATCH", 7)
    scores = run("test", "--ckpt_path", adapted, CPU, "--output", tmp_path / "alone")
    assert scores["questions"] % 2 == 1
    for name in ("scores.json", "predictions.jsonl"):
        assert (tmp_path / "test" / name).read_bytes() == (tmp_path / "alone" / name).read_bytes()
    assert read_json(tmp_path / "predict" / "submission.json") == read_json(
        run("predict", "--ckpt_path", adapted, CPU)
    )
