"""Building blocks of the template schema."""

import re
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from ..ontology.obligations import Obligation


class Block(BaseModel):
    """An object with snake_case keys. Unknown keys are kept, so that a round trip loses nothing."""

    model_config = ConfigDict(
        extra="allow",
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        defer_build=True,
    )
    other_spellings: ClassVar[dict[str, str]] = {}
    retired_keys: ClassVar[tuple[str, ...]] = ()


class CamelBlock(Block):
    model_config = ConfigDict(alias_generator=to_camel)


def omitted_when(default: Any) -> Any:
    """A field that is left out of the JSON while it has its default."""
    return Field(default=default, exclude_if=lambda value: value == default)


def fold(word: str) -> str:
    """A name without its casing convention: `networkPolicy` and `network_policy` fold alike."""
    return re.sub(r"[-_ ]", "", word).lower()


def any_case(*names: str) -> BeforeValidator:
    by_fold = {fold(name): name for name in names}
    return BeforeValidator(lambda value: by_fold.get(fold(value), value) if isinstance(value, str) else value)


def bytes_in(size: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]?)i?b?", size.strip().lower())
    if not match or not float(match[1]):
        raise ValueError(f"{size!r} is not a size. Write it like '512m' or '4g'.")
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))


def _size(size: str) -> str:
    if bytes_in(size) < 6 * 2**20:
        raise ValueError(f"{size!r} is less than 6m, which nothing runs in. Write it like '512m' or '4g'.")
    return size


def _cores(cores: str) -> str:
    if not re.fullmatch(r"\d*\.?\d+", cores) or float(cores) < 0.01:
        raise ValueError(f"{cores!r} is not a number of cores. Write it like '2.0'.")
    return cores


def _output(entry: str) -> str:
    Obligation.parse(entry)
    return entry


def _folder(path: str) -> str:
    if Obligation.parse(f"{path.rstrip('/')}/").duty or not path.strip():
        raise ValueError(f"{path!r} is not a folder in the workspace.")
    return path


def _subfolder(path: str) -> str | None:
    if not path:
        return None
    if not (plain := Obligation.parse(f"{_folder(path).rstrip('/')}/").path):
        raise ValueError(f"{path!r} is the whole workspace. Name a folder in it, such as 'site/kit'.")
    return plain


Subfolder = Annotated[str, AfterValidator(_subfolder)]
WorkspaceFolder = Annotated[str, AfterValidator(_folder)]
Size = Annotated[str, Field(coerce_numbers_to_str=True), AfterValidator(_size)]
Cores = Annotated[str, Field(coerce_numbers_to_str=True), AfterValidator(_cores)]
Output = Annotated[str, AfterValidator(_output)]
Positive = Annotated[int, Field(ge=1, le=10**9)]
Seconds = Annotated[int, Field(ge=0, le=10**9)]
Temperature = Annotated[float, Field(ge=0, le=2)]
AgentType = Annotated[str, Field(pattern=r"^[\w .-]*$", max_length=50)]
