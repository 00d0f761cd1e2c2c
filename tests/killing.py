"""Runs a command again and again, killed at random points of its writing, until it succeeds.

    python -m tests.killing CALLS COMMAND...

A kill comes before one of the next CALLS calls that write, counted further at each attempt.
"""

import os
import pkgutil
import random
import signal
import sys

import cli

WRITING = {"write", "flush", "fsync", "replace", "rename", "unlink", "mkdir", "sendfile"}


def run_until(calls, arguments):
    def count(frame, event, function):
        nonlocal calls
        if event == "c_call" and function.__name__ in WRITING:
            if isinstance(getattr(function, "__self__", None), str):
                return
            if (calls := calls - 1) == 0:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.setprofile(count)
    cli.main(arguments)


if __name__ == "__main__":
    limit, *arguments = sys.argv[1:]
    pkgutil.resolve_name(cli.COMMANDS[arguments[0]][0])
    if arguments[0] in ("fit", "extract"):  # Imported once, instead of at each attempt
        from transformers import AutoImageProcessor, ResNetModel, ViTImageProcessorPil  # noqa: F401
    chance = random.Random(0)
    for kills in range(100):
        calls = chance.randint(1, int(limit)) + kills * int(limit) // 4
        if (child := os.fork()) == 0:
            run_until(calls, arguments)
            sys.stdout.flush()
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            print(kills)
            sys.exit(status)
