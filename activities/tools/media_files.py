"""What the speech and film tools need of the workspace and of this machine's disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ..services import scratch_folder
from ..workspace.folder import Refused
from .declaration import Context
from .writing import replacing_whole


def content_of(context: Context, written: str) -> bytes:
    (folder, path), limit = context.view.locate(written), context.services.settings.max_file_mb
    try:
        with folder.open(path) as file:
            content = file.read((limit << 20) + 1)
    except OSError as error:
        raise Refused(f"{written}: {error.strerror}.") from None
    if len(content) > limit << 20:
        raise Refused(f"{written} is over {limit} MB (max_file_mb).")
    return content


async def require_destination(context: Context, path: str, suffix: str) -> None:
    """Checked before the work, which is slow and may cost money."""
    if not path.strip().lower().endswith(suffix):
        raise Refused(f"The path must end in {suffix}.")
    await replacing_whole(context, path, b"")


@contextmanager
def scratch(context: Context) -> Iterator[Path]:
    """Out of every agent's reach. What a crash leaves there goes with the run's other scratch files."""
    (parent := scratch_folder(context.services.settings, context.run.execution)).mkdir(exist_ok=True)
    with TemporaryDirectory(prefix="media-", dir=parent, ignore_cleanup_errors=True) as folder:
        yield Path(folder)
