"""What the standard OTEL_* variables ask for."""

import logging
import os
from functools import cache
from typing import Literal

Signal = Literal["TRACES", "METRICS"]
Export = Literal["otlp", "console"]

logger = logging.getLogger(__name__)


def _variable(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()


def _otlp(signal: Signal, option: str) -> str:
    return _variable(f"EXPORTER_OTLP_{signal}_{option}") or _variable(f"EXPORTER_OTLP_{option}")


@cache
def export_of(signal: Signal) -> Export | None:
    """Where a signal goes. A choice that cannot be met costs a warning, never a run."""
    chosen = _variable(f"{signal}_EXPORTER") or ("otlp" if _otlp(signal, "ENDPOINT") else "none")
    if chosen == "none" or _variable("SDK_DISABLED") == "true":
        return None
    if chosen not in ("otlp", "console"):
        logger.warning("OTEL_%s_EXPORTER is %r. Longshift exports by otlp or console only.", signal, chosen)
        return None
    if chosen == "otlp" and (protocol := _otlp(signal, "PROTOCOL")) not in ("", "http/protobuf"):
        logger.warning("No %s are exported: the OTLP protocol must be http/protobuf, not %r.", signal.lower(), protocol)
        return None
    return chosen


def is_on() -> bool:
    return bool(export_of("TRACES") or export_of("METRICS"))


def captures_content() -> bool:
    """Older instrumentations take `true`, and newer ones say where content goes."""
    return _variable("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT") in ("true", "span_only", "span_and_event")


def seconds_between_exports() -> float:
    delay = _variable("BSP_SCHEDULE_DELAY")
    return max(int(delay) / 1000, 0.05) if delay.isdecimal() else 5
