"""Sharing out a context window. Every figure is a proportion, since windows run from 2,000 tokens to millions."""

from dataclasses import dataclass

from ...store.transcript import Exchange, Transcript
from ..tools.declaration import Tool

BYTES_PER_TOKEN = 4
_LARGEST_RESULT = 50_000
_SMALLEST_RESULT = 600


def result_bytes(transcript: Transcript, calls: int) -> int:
    """The results of one reply share a quarter of the window."""
    share = transcript.window * BYTES_PER_TOKEN // 4 // calls
    return max(_SMALLEST_RESULT, min(_LARGEST_RESULT, share))


@dataclass(frozen=True)
class Budget:
    transcript: Transcript
    window: int
    tools: list[Tool]

    @property
    def fixed_tokens(self) -> int:
        """What compaction cannot shrink: the system prompt, the task and the tools."""
        return (self.transcript.opening_size + sum(tool.size for tool in self.tools)) // BYTES_PER_TOKEN

    @property
    def prompt_tokens(self) -> int:
        transcript = self.transcript
        by_size = self.fixed_tokens + (len(transcript.summary) + transcript.exchanges_size) // BYTES_PER_TOKEN
        counted, size_then = transcript.counted or (0, 0)
        return max(by_size, counted + (transcript.exchanges_size - size_then) // BYTES_PER_TOKEN)

    @property
    def _reserved_for_output(self) -> int:
        return min(self.transcript.agent.max_tokens, self.window // 4)

    @property
    def output_tokens(self) -> int:
        room = self.window - self.prompt_tokens * 5 // 4  # The estimate may be low.
        return min(self.transcript.agent.max_tokens, max(room, self._reserved_for_output))

    @property
    def is_full(self) -> bool:
        """When the task alone nearly fills the window, compacting every turn would gain nothing."""
        worth_it = self.transcript.exchanges_size // BYTES_PER_TOKEN > self.window // 8
        over = self.prompt_tokens > self.window - self._reserved_for_output
        return over and worth_it and not self.transcript.just_compacted

    def split(self) -> tuple[list[Exchange], list[Exchange]]:
        """The exchanges to summarise, at least one, and the latest ones to keep as they are."""
        exchanges = self.transcript.exchanges
        free = (self.window - self._reserved_for_output - self.fixed_tokens) * BYTES_PER_TOKEN
        cut, kept = len(exchanges), 0
        while cut > 1:
            kept += exchanges[cut - 1].size
            # The newest results have not been seen yet, so they get more room.
            if kept > (free * 2 // 3 if cut == len(exchanges) else free // 4):
                break
            cut -= 1
        return exchanges[:cut], exchanges[cut:]
