"""What a model server's error means: wait, compact, change protocol, or stop."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from ...ontology.errors import LongshiftError
from ...ontology.runs import Usage

_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum context length|prompt is too long"
    r"|exceeds? (the )?(available |model's |maximum )*context|context (length|size|window).{0,40}(exceed|only|overflow)"
    r"|greater than the context length|context overflow",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r"(?:n_ctx['\"]?:? ?|maximum context length is |context length of (?:only )?|context size \(|limit of )(\d{3,})"
)
_NO_TOOLS = re.compile(
    r"does not support tools|tools? (use |calling )?(is |are )?not supported|support tool use"
    r"|--enable-auto-tool-choice|--jinja",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit_balance_exhausted|spend_limit_exceeded")
_LONGEST_WAIT = 3600


class Outage(Exception):
    """Worth waiting out."""

    def __init__(
        self, cause: str, retry_after: float | None = None, *, unreachable: bool = False, was_accepted: bool = False
    ) -> None:
        super().__init__(cause)
        self.retry_after = retry_after
        self.unreachable = unreachable
        self.was_accepted = was_accepted  # The model may have worked on it.


class Overflow(Exception):
    def __init__(self, window: int | None, spent: Usage | None = None) -> None:
        self.window = window
        self.spent = spent


class NoNativeTools(LongshiftError):
    pass


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        seconds = float(value) if value[:1].isdigit() else parsedate_to_datetime(value).timestamp() - time.time()
        return min(max(seconds, 0.1), _LONGEST_WAIT)
    return None


def classify(status: int | None, body: Any, headers: Mapping[str, str], key: str | None) -> Exception:
    """`status` is None for an error inside a 200, which may carry its own."""
    details = body.get("error", body) if isinstance(body, dict) else body
    everything = str(body)[:10_000]
    message = str(details.get("message") or details) if isinstance(details, dict) else str(details or "")
    message = " ".join((message.replace(key, "[key]") if key and len(key) > 3 else message).split())[:400]
    if status is None and isinstance(details, dict) and isinstance(details.get("code"), int):
        status = details["code"]
    said = f"answered {status or 'with an error'}: {message}"

    if status == 402 or _NO_CREDIT.search(everything):
        return LongshiftError(f"is out of credit (insufficient_quota). It {said}")
    if status in (401, 403):
        problem = "refused the API key" if key else "wants an API key"
        return LongshiftError(f"{problem}. Check OPENAI_API_KEY, or the slot's key. It {said}")
    if status != 429 and (status == 413 or _OVERFLOW.search(everything)):
        return Overflow(int(found[1]) if (found := _WINDOW.search(everything)) else None)
    if _NO_TOOLS.search(everything):
        return NoNativeTools(said)
    if status is None or status in (408, 409, 429) or status >= 500:
        return Outage(said, _retry_after(headers))
    hint = " (check the model's name, and that the base URL ends in /v1)" if status == 404 else ""
    return LongshiftError(said + hint)
