"""Running git on this machine, with its user's own configuration and credentials."""

import asyncio
import os
import re
import shutil
import signal
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from ...ontology.content import one_line
from ...ontology.errors import LongshiftError
from ...ontology.projects import is_local
from ..host_commands import as_input

_LONGEST_SECONDS = 1800
# The other GIT_ variables would point it at another repository, or have it print credentials.
_INHERITED = ("GIT_CONFIG_", "GIT_SSH", "GIT_SSL_", "GIT_ASKPASS", "GIT_PROXY_", "GIT_EXEC_PATH")
_NOTHING_ELSE_RUNS = "core.hooksPath=/dev/null", "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false"


async def git(
    folder: Path,
    *arguments: str,
    given: bytes = b"",
    reaching: str | None = None,
    variables: Mapping[str, str] = {},
    fine: Collection[int] = (0,),
) -> bytes:
    """Its output. It can connect to nothing, unless it is `reaching` a repository."""
    own = {name: os.environ[name] for name in os.environ if not name.startswith("GIT_") or name.startswith(_INHERITED)}
    protocols = "" if reaching is None else "file" if is_local(reaching) else "https:http:ssh:git"
    if not shutil.which("git"):
        raise LongshiftError("A project's repository needs git, which is not installed here.")
    with as_input(given) as source:
        process = await asyncio.create_subprocess_exec(
            "git",
            *(word for setting in _NOTHING_ELSE_RUNS for word in ("-c", setting)),
            *arguments,
            cwd=folder,
            env={**own, "GIT_ALLOW_PROTOCOL": protocols, "GIT_TERMINAL_PROMPT": "0", **variables},
            start_new_session=True,  # With no terminal, ssh fails rather than asks.
            stdin=source,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
    try:
        output, errors = await asyncio.wait_for(process.communicate(), _LONGEST_SECONDS)
    except TimeoutError:
        raise LongshiftError(f"git {arguments[0]} took over {_LONGEST_SECONDS // 60} minutes.") from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode not in fine:
        # The user's `insteadOf` may have put a token into the address.
        said = re.sub(r"://\S*@", "://", errors.decode(errors="replace"))
        raise LongshiftError(f"git {arguments[0]} failed: {one_line(said, 500)}")
    return output
