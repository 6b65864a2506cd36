"""The OpenAI Agents SDK on Temporal with `use_local_activity`, which gives up streaming and heartbeats."""

import uvloop

from .openai_temporal import main

if __name__ == "__main__":
    uvloop.run(main(local=True))
