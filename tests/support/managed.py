"""The Managed Agents protocol, called through Anthropic's own SDK."""

from typing import get_args

import httpx2
import pytest
from anthropic import Anthropic, APIStatusError
from anthropic.types import ErrorType

TOOLSET = {"type": "agent_toolset_20260401"}


def sdk_of(api, token=None, transport=None):
    """Unless it is strict, the SDK takes any answer for the type that it expects."""
    return Anthropic(
        base_url=str(api.base_url),
        api_key=token or api.headers["Authorization"].removeprefix("Bearer "),
        http_client=httpx2.Client(trust_env=False, timeout=120, transport=transport),
        _strict_response_validation=True,
    ).beta


def refusal(call, *arguments, **fields):
    """Such as `400 invalid_request_error: name: Field required`."""
    with pytest.raises(APIStatusError) as caught:
        call(*arguments, **fields)
    error = caught.value.body["error"]
    assert caught.value.body["type"] == "error" and error["type"] in get_args(ErrorType)
    return f"{caught.value.status_code} {error['type']}: {error['message']}"
