"""Every refusal is `{"detail": MESSAGE}`, except under /v1, where Managed Agents has its own format."""

from typing import Literal

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from temporalio.service import RPCError

from ...ontology.base import Frozen, Public
from ...ontology.errors import BadInput, Conflict, LongshiftError, NotFound, problem_lines
from ...ontology.files import printable
from ...store.blobs import MissingBlob
from ...store.database import OUTAGES

EXPECTED = (HTTPException, RequestValidationError, LongshiftError, RPCError, *OUTAGES)
MANAGED = "/v1"
_MOST_PROBLEMS_SHOWN = 20
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    409: "conflict_error",
    503: "api_error",
}


class Problem(Public):
    detail: str


class ManagedError(Frozen):
    type: str
    message: str


class ManagedProblem(Frozen):
    type: Literal["error"] = "error"
    error: ManagedError


class TypedConflict(Conflict):
    """One for which the Managed Agents protocol has an error type of its own."""

    def __init__(self, error_type: str, message: str) -> None:
        super().__init__(message)
        self.error_type = error_type


def is_managed(request: Request) -> bool:
    return f"{request.scope['path']}/".startswith(f"{MANAGED}/")


def _refusal(error: Exception) -> tuple[int, str, dict[str, str]]:
    match error:
        case HTTPException():
            return error.status_code, error.detail, dict(error.headers or {})
        case RequestValidationError():
            found = [item | {"loc": item["loc"][1:] or item["loc"]} for item in error.errors()[:_MOST_PROBLEMS_SHOWN]]
            return 422, "; ".join(problem_lines(found)), {}
        case BadInput():
            return 404 if isinstance(error, NotFound) else 409 if isinstance(error, Conflict) else 400, str(error), {}
        case MissingBlob():
            return 404, str(error), {}
        case LongshiftError():
            return 503, str(error), {}
    part = "Temporal" if isinstance(error, RPCError) else "The database"
    return 503, f"{part} is out of reach. Try again.", {"Retry-After": "1"}


async def answer_to(request: Request, error: Exception) -> JSONResponse:
    status, detail, headers = _refusal(error)
    if not is_managed(request):
        return JSONResponse({"detail": printable(detail)}, status, headers)
    kind = error.error_type if isinstance(error, TypedConflict) else _ERROR_TYPES.get(status, "invalid_request_error")
    if status == 409:  # The SDK would try twice more.
        headers["x-should-retry"] = "false"
    problem = ManagedProblem(error=ManagedError(type=kind, message=printable(detail)))
    return JSONResponse(problem.model_dump(), 400 if status == 422 else status, headers)
