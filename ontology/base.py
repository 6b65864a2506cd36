"""Base classes that fix how values are spelled on the wire."""

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel


class Frozen(BaseModel):
    # Validators are built on first use, which keeps commands quick to start.
    model_config = ConfigDict(frozen=True, defer_build=True)


class Public(Frozen):
    """A value that users' programs read or send, spelled in camelCase."""

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True)
