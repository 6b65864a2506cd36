"""What every contender is asked to do. The task carries its own script, so the model needs no state to answer."""

import random
import re
import secrets
import string
from dataclasses import dataclass, field

MODEL = "scripted"
INSTRUCTIONS = "You write the files that you are asked for."
DONE = "Done."
TEXT_BYTES = 2048

_TAG = re.compile(rb"<job (\w+) (\d+) ([\d.]+) ([a-z,]*)>")


def _prose() -> str:
    """Made-up words, as unevenly common as real ones, so that it compresses about as well as text does."""
    dice = random.Random(0)
    words = ["".join(dice.choices(string.ascii_lowercase, k=dice.randint(2, 9))) for _ in range(5000)]
    return " ".join(dice.choices(words, [1 / rank for rank in range(1, 5001)], k=200_000))


_PROSE = _prose()


def text(about: str) -> str:
    """2 kB that differ for each `about`, so that no store can keep one copy for all."""
    start = hash(about) % (len(_PROSE) - TEXT_BYTES)
    return f"{secrets.token_hex(4)} {_PROSE[start : start + TEXT_BYTES - 9]}"


@dataclass(frozen=True)
class Job:
    """`turns` calls of `write_file`, then a last reply. Each reply takes `latency` seconds.

    Flags: `talk` adds 2 kB of text to each call, `ask` asks the operator instead, and `keep` keeps the prompts.
    """

    turns: int
    latency: float = 0
    flags: tuple[str, ...] = ()
    name: str = field(default_factory=lambda: f"j{secrets.token_hex(5)}")

    @property
    def task(self) -> str:
        return f"Write the files. <job {self.name} {self.turns} {self.latency:.3f} {','.join(self.flags)}>"

    @classmethod
    def named_in(cls, prompt: bytes) -> "Job | None":
        if found := _TAG.search(prompt):
            name, turns, latency, flags = (part.decode() for part in found.groups())
            return cls(int(turns), float(latency), tuple(flags.split(",")), name)
        return None

    def path(self, turn: int) -> str:
        return f"out/{self.name}-{turn}.txt"

    def content(self, turn: int) -> str:
        return f"{self.name}#{turn}. {text(self.path(turn))}"[:TEXT_BYTES]

    def turn_of(self, prompt: bytes) -> int:
        """Read from the last file in the prompt, which costs the same however long that is."""
        marker = f"{self.name}#".encode()
        if (at := prompt.rfind(marker)) < 0:
            return 0
        return int(prompt[at + len(marker) : prompt.index(b".", at)]) + 1
