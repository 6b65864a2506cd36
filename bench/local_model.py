"""How many small requests the README's team gets right on the local model, by checks that no agent sees.

The requests and their checks are model-written. Run from the repository root: python bench/local_model.py
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path


def python(code: str) -> list[str]:
    return [sys.executable, "-B", "-c", code]


def shell(command: str) -> list[str]:
    return ["bash", "-c", command.replace("python ", f"{sys.executable} ")]


# The request, the files that are there before it, and its check.
REQUESTS: list[tuple[str, dict[str, str], list[str]]] = [
    (
        "Write factorial.py with a function factorial(n)",
        {},
        python("from factorial import factorial as f; assert [f(0), f(1), f(6)] == [1, 1, 720]"),
    ),
    (
        "Write table.py, which prints the 7 times table from 7 x 1 to 7 x 10",
        {},
        shell("python table.py > out && grep -qw 14 out && grep -qw 70 out && ! grep -qw 77 out"),
    ),
    (
        "Write initials.py with a function initials(name) that turns 'ada lovelace' into 'AL'",
        {},
        python("from initials import initials as f; assert f('grace brewster hopper') == 'GBH'"),
    ),
    (
        "Create hours.html, a page titled Opening hours with a table of Monday, Tuesday and their times",
        {},
        python(
            "t = open('hours.html').read().lower(); assert '<title>opening hours' in t and '<td' in t and 'tues' in t"
        ),
    ),
    (
        "Create book.json with the title Dune, the author Frank Herbert and the year 1965",
        {},
        python("import json; d = json.load(open('book.json')); assert (d['title'], int(d['year'])) == ('Dune', 1965)"),
    ),
    (
        "Write lines.sh, a bash script that prints how many lines the file given as its first argument has",
        {},
        shell("seq 11 14 > f; bash lines.sh f | grep -qw 4"),
    ),
    (
        "Write packing.md, a bulleted packing list of five things for a beach trip",
        {},
        shell("[ $(grep -cE '^ *[-*•+] ' packing.md) = 5 ]"),
    ),
    (
        "Write shout.py, which prints its command-line arguments in capital letters",
        {},
        shell("python shout.py good day > out && grep -q GOOD out && grep -q DAY out"),
    ),
    (
        "In limits.py, change MAX_USERS to 250",
        {"limits.py": "MAX_USERS = 100\nMAX_FILES = 20\n\nTIMEOUT = 5\n"},
        python("from limits import *; assert (MAX_USERS, MAX_FILES, TIMEOUT) == (250, 20, 5)"),
    ),
    (
        "Write oldest.py, which prints the name of the oldest person in ages.json",
        {"ages.json": '[{"name": "Ines", "age": 31}, {"name": "Tariq", "age": 58}, {"name": "Mo", "age": 9}]\n'},
        shell("python oldest.py > out && grep -q Tariq out && ! grep -q Ines out"),
    ),
]


def main() -> None:
    passed = 0
    for request, files, check in REQUESTS:
        with tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                Path(folder, name).write_text(content)
            started = time.monotonic()
            command = [sys.executable, "-P", "-m", "longshift", "run", "build-and-review", request, "--model", "local"]
            status = subprocess.run([*command, "--workspace", folder], capture_output=True).returncode
            seconds = time.monotonic() - started
            # The check runs what the model wrote, outside any sandbox.
            is_right = not subprocess.run(check, cwd=folder, input=b"", capture_output=True, timeout=20).returncode
        passed += is_right
        print(f"{'pass' if is_right else 'FAIL'}  exit {status}  {seconds:3.0f} s  {request}", flush=True)
    print(f"{passed} of {len(REQUESTS)}")


if __name__ == "__main__":
    main()
