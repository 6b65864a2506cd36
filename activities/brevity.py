"""Keeping local activities short, since their workflow hears no signal while they run."""

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from ..ontology.messages import TAKES_TIME


def may_take_time(what: str) -> None:
    """Call this before anything slow. A local activity ends here, and its workflow calls it again as a regular one."""
    if activity.in_activity() and activity.info().is_local:
        message = f"Goes on as a regular activity, to {what}."
        raise ApplicationError(message, type=TAKES_TIME, non_retryable=True, category=ApplicationErrorCategory.BENIGN)
