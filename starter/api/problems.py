"""Every refusal is `{"detail": MESSAGE}`."""

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from temporalio.service import RPCError

from ...ontology.base import Public
from ...ontology.errors import BadInput, Conflict, LongshiftError, NotFound, problem_lines
from ...ontology.files import printable
from ...store.blobs import MissingBlob
from ...store.database import OUTAGES

EXPECTED = (HTTPException, RequestValidationError, LongshiftError, RPCError, *OUTAGES)
_MOST_PROBLEMS_SHOWN = 20


class Problem(Public):
    detail: str


def _refusal(status: int, detail: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"detail": printable(detail)}, status, headers)


async def answer_to(_request: Request, error: Exception) -> JSONResponse:
    match error:
        case HTTPException():
            return _refusal(error.status_code, error.detail, dict(error.headers or {}))
        case RequestValidationError():
            found = [item | {"loc": item["loc"][1:] or item["loc"]} for item in error.errors()[:_MOST_PROBLEMS_SHOWN]]
            return _refusal(422, "; ".join(problem_lines(found)))
        case BadInput():
            return _refusal(
                404 if isinstance(error, NotFound) else 409 if isinstance(error, Conflict) else 400, str(error)
            )
        case MissingBlob():
            return _refusal(404, str(error))
        case LongshiftError():
            return _refusal(503, str(error))
    part = "Temporal" if isinstance(error, RPCError) else "The database"
    return _refusal(503, f"{part} is out of reach. Try again.", {"Retry-After": "1"})
