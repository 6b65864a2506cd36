"""Running `longshift` in a fork of a process that has its imports done. They are most of what a command costs."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [__name__, *(f"longshift.starter.{n}" for n in ("cli", "client", "launch", "connection"))]
)


def _be_the_command(arguments, environment, folder):
    from longshift.starter.cli import main

    os.environ.clear()
    os.environ.update(environment)
    sys.argv, sys.stdin = ["longshift", *arguments], (folder / "in").open()
    for descriptor, name in enumerate(("out", "err"), 1):
        os.dup2(os.open(folder / name, os.O_WRONLY | os.O_CREAT), descriptor)
    main()


def run_forked(arguments, environment, input, timeout):
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "in").write_text(input or "")
        process = _FORKS.Process(target=_be_the_command, args=(arguments, environment, Path(name)))
        process.start()
        try:
            process.join(timeout)
            assert process.exitcode is not None, f"timed out: {arguments}"
        finally:
            process.kill()
        out, err = ((Path(name) / stream).read_text() for stream in ("out", "err"))
    return subprocess.CompletedProcess(arguments, process.exitcode, out, err)
