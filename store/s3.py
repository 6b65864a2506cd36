"""The few requests that Longshift makes of an S3-compatible store."""

import os
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ..ontology.content import one_line
from ..ontology.errors import BadInput

if TYPE_CHECKING:
    from obstore.store import S3Store

# Given none of these, the client would ask the cloud's metadata address, and take minutes to give up elsewhere.
_SOURCES_OF_CREDENTIALS = (
    ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
)
_CHUNK = 1 << 20


class BucketUnavailable(ConnectionError):
    """Refused credentials count too: an operator can mend them, and the run should be there afterwards."""


def _require_credentials(environment: Mapping[str, str]) -> None:
    may_ask_the_instance = environment.get("AWS_EC2_METADATA_DISABLED", "").lower() == "false"
    if not (may_ask_the_instance or any(all(map(environment.get, names)) for names in _SOURCES_OF_CREDENTIALS)):
        raise BadInput(
            "The setting blob_url needs credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or, "
            "to use an EC2 instance's role, AWS_EC2_METADATA_DISABLED=false."
        )


class S3:
    """Nothing is checked or imported before the first request, which most commands never make."""

    def __init__(self, url: str) -> None:
        self.url = url

    async def put(self, key: str, content: Path | bytes) -> None:
        with self._asking() as store:
            await store.put_async(key, content, max_concurrency=4)

    async def get(self, key: str) -> AsyncIterator[bytes]:
        """Raises FileNotFoundError."""
        with self._asking(passing=FileNotFoundError) as store:
            async for chunk in (await store.get_async(key)).stream(_CHUNK):
                yield chunk

    async def delete(self, key: str) -> None:
        with self._asking() as store:
            await store.delete_async(key)

    @cached_property
    def _store(self) -> "S3Store":
        from obstore.exceptions import BaseError
        from obstore.store import S3Store

        _require_credentials(os.environ)
        endpoints = (os.environ.get(name, "") for name in ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"))
        try:
            return S3Store.from_url(
                self.url,
                client_options={
                    "allow_http": any(endpoint.startswith("http://") for endpoint in endpoints),
                    "read_timeout": timedelta(seconds=60),
                    "timeout": timedelta(hours=6),  # For a whole download.
                },
                retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=10)},  # Temporal does the waiting.
            )
        except BaseError as error:
            raise BadInput(f"The setting blob_url or an AWS_ variable is wrong: {_cause(error)}") from None

    @contextmanager
    def _asking(self, passing: type[Exception] | tuple[()] = ()) -> Iterator["S3Store"]:
        from obstore.exceptions import BaseError

        try:
            yield self._store
        except passing:
            raise
        except (BaseError, OSError) as error:
            raise BucketUnavailable(f"Cannot use the bucket {self.url}: {_cause(error)}") from None


def _cause(error: Exception) -> str:
    return one_line(str(error).partition("\n\nDebug source")[0], 600)
