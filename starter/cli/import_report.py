"""What the import of a transcript found, for people."""

import os
import shlex

from ...ontology.imports import SOURCE_NAMES, ImportReport
from .output import line, out
from .summary import tokens

_MOST_LINES_SHOWN = 20
_OUTCOMES = {
    "imported": "Imported a session of {} as ",
    "updated": "This session of {} has grown. Updated ",
    "unchanged": "Nothing is new in this session of {}. It is ",
}


def print_report(report: ImportReport) -> None:
    counts, source = report.counts, report.source
    out.print(line(_OUTCOMES[report.outcome].format(SOURCE_NAMES[source.format]), (report.id, "bold")))
    found = (
        (counts.user_messages, "user message", "user messages"),
        (counts.replies, "reply", "replies"),
        (counts.tool_calls, "tool call", "tool calls"),
        (counts.calls_without_result, "call without a result", "calls without a result"),
        (counts.subagents, "subagent", "subagents"),
        (counts.branches, "abandoned branch", "abandoned branches"),
        (counts.compactions, "compaction", "compactions"),
        (counts.injected_messages, "injected message", "injected messages"),
        (counts.kept_entries, "other entry kept", "other entries kept"),
    )
    out.print(line(", ".join(f"{number:,} {one if number == 1 else many}" for number, one, many in found if number)))
    out.print(line(tokens(report.usage)))
    for bad in report.unreadable[:_MOST_LINES_SHOWN]:
        out.print(line((f"{bad.file}, line {bad.line}, is unreadable and was left out: {bad.reason}", "yellow")))
    if (more := len(report.unreadable) - _MOST_LINES_SHOWN) > 0:
        out.print(line((f"So were {more:,} more lines, which --json lists.", "yellow")))
    for warning in report.warnings:
        out.print(line((warning, "yellow")))
    folder = f" --workspace {shlex.quote(source.cwd)}" if source.cwd and os.path.isdir(source.cwd) else ""  # noqa: PTH112, as Path raises on some names.
    out.print(line(("To go on: ", "dim"), f"longshift follow-up {report.id} MESSAGE{folder}"))
