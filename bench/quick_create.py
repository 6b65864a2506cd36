"""Quick Create on ten varied briefs: how many of the teams pass `template check`, and what each looks like.

    python bench/quick_create.py --model local

The prompt was worked out on the briefs of `--tuning`, never on the ten.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HELD_OUT = [
    ("A command-line to-do list in Python that keeps its items in a JSON file", ["tests"]),
    ("A three-page website for a bakery in Lyon: home, menu and contact", []),
    ("Compare heat pumps with gas boilers for a cold climate, with sources", ["research"]),
    ("Review the code in this repository for security bugs", []),
    ("Write a 600-word blog post on why we moved to a four-day week, and have it edited", []),
    ("Debate whether our start-up should rewrite its backend in Rust, and decide", []),
    ("Translate every Markdown file in docs/ into German", []),
    ("Write clean.py, which removes duplicate rows from customers.csv, and a README.md", ["review"]),
    ("An illustrated bedtime story about a fox who is afraid of the dark", ["images"]),
    ("Fix the crash when a user logs in with an empty password, and add a regression test", ["questions"]),
]
TUNING = [
    ("A JavaScript library that parses durations such as 1h30m", ["review"]),
    ("A landing page for my yoga studio", []),
    ("What is known about microplastics in drinking water? I want a cited report", []),
    ("Look over our payment module and tell me what is wrong with it", []),
    ("A cover letter for a job as a nurse", []),
    ("Weigh the pros and cons of opening a second shop, from several points of view", []),
    ("Add a licence header to each of the source files", []),
    ("Create backup.sh to archive my home folder, and document it", []),
]


def longshift(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run([sys.executable, "-P", "-m", "longshift", *arguments], capture_output=True, text=True)


def attempt(brief: str, needs: list[str], model: str | None, file: Path) -> bool:
    """Prints the team, and says whether it passes."""
    options = [*(f"--need={need}" for need in needs), *([f"--model={model}"] if model else [])]
    started = time.monotonic()
    made = longshift("template", "create", brief, *options, "--output", file, "--json")
    seconds = time.monotonic() - started
    outcome = made if made.returncode else longshift("template", "check", file)
    print(f"\n{'FAIL' if outcome.returncode else 'pass'}  {seconds:.0f} s  {brief}  {' '.join(options[: len(needs)])}")
    if outcome.returncode:
        print(outcome.stderr)
        return False
    designed = json.loads(made.stdout)
    team = designed["template"]["team"]
    print(f"  {team['name']}: {team['topology']}")
    for node in team["nodes"]:
        owed = node["required_output"] or ["the requested files"] * node.get("owes_requested_files", False)
        print(f"  {node['id']}: {', '.join(owed) or '-'}")
    for kind in ("rejections", "warnings", "notes"):
        for remark in designed[kind]:
            print(f"  {kind[:-1]}: {remark}")
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", help="a name, local or local:REPO; without it, LONGSHIFT_MODEL")
    parser.add_argument("--tuning", action="store_true", help="use the tuning briefs")
    options = parser.parse_args()
    briefs = TUNING if options.tuning else HELD_OUT
    with tempfile.TemporaryDirectory() as folder:
        passed = sum(attempt(*brief, options.model, Path(folder, f"{n}.json")) for n, brief in enumerate(briefs))
    print(f"\n{passed} of {len(briefs)} pass `template check`. `longshift down` stops a local model.")


if __name__ == "__main__":
    main()
