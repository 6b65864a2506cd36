"""How the protocol spells its values. What Longshift cannot act on is refused by name."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Annotated, Any, Protocol, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ...ontology.base import Frozen
from ...ontology.errors import BadInput, problems_in

M = TypeVar("M", bound=BaseModel)


class Wire(Frozen):
    model_config = ConfigDict(extra="forbid")

    def given(self, *but: str) -> dict[str, Any]:
        """The fields that were sent, which are all that an update changes."""
        return self.model_dump(mode="json", include=self.model_fields_set - set(but), exclude_unset=True)


def _nothing(value: object) -> None:
    if value not in (None, []):
        raise ValueError("is not supported by Longshift. Leave it out.")


def variant(*supported: str) -> BeforeValidator:
    """For a value or a union whose other variants the protocol has, and Longshift has not."""

    def check(value: Any) -> Any:
        kind = value.get("type") if isinstance(value, dict) else value
        if isinstance(kind, str) and kind not in supported:
            raise ValueError(f"{kind[:60]!r} is not supported by Longshift. Use {' or '.join(map(repr, supported))}.")
        return value

    return BeforeValidator(check)


def null_as(default: object) -> BeforeValidator:
    return BeforeValidator(lambda value: default if value is None else value)


Unsupported = Annotated[None, BeforeValidator(_nothing)]
Name = Annotated[str, Field(pattern=r"^[^\x00-\x1f\x7f]+$", max_length=255)]
Description = Annotated[str, Field(max_length=2048)]
_Key = Annotated[str, Field(min_length=1, max_length=64)]
_Value = Annotated[str, Field(max_length=512)]
Metadata = Annotated[dict[_Key, _Value], Field(max_length=16)]
MetadataPatch = dict[_Key, _Value | None] | None


def patched(old: Mapping[str, str], patch: Mapping[str, str | None] | None) -> dict[str, str]:
    return {key: value for key, value in {**old, **(patch or {})}.items() if value is not None}


def merged(old: Any, new: Any) -> Any:
    """Level by level, for as long as both sides are of one type."""
    if not (isinstance(old, dict) and isinstance(new, dict) and new.get("type", old.get("type")) == old.get("type")):
        return new
    return old | {key: merged(old.get(key), value) for key, value in new.items()}


def checked(model: type[M], fields: Mapping[str, Any]) -> M:
    """What an update comes to is held to the same rules as something new."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise BadInput("; ".join(problems_in(error))) from None


def require_distinct(names: Iterable[str], where: str) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise ValueError(f"{where}: {name!r} is there twice.")
        seen.add(name)


class Row(Protocol):
    id: str
    body: dict[str, Any]
    created_at: datetime
    updated_at: datetime
    archived_at: datetime | None


class Stamped(Wire):
    """What every resource has."""

    id: str
    created_at: datetime
    updated_at: datetime
    archived_at: datetime | None

    @classmethod
    def of(cls, row: Row, **more: Any) -> Self:
        return cls.model_validate(row.body | {name: getattr(row, name) for name in Stamped.model_fields} | more)
