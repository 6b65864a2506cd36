"""What an operator registers for the arbiter: things that take GPU memory, and how each starts and stops."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from .base import Frozen

UnitName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=60)]
_Command = Annotated[str, Field(pattern=r"\S"), AfterValidator(str.strip)]
_Seconds = Annotated[int, Field(ge=1, le=86_400)]


class Gpu(Frozen):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    vram_gb: Annotated[float, Field(gt=0, le=10**6)]


class Unit(Frozen):
    """A slot's server, a model in one, or a service. Without `vram_gb` the arbiter leaves it alone."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    vram_gb: Annotated[float, Field(ge=0, le=10**6)] | None = None
    gpu: str | None = None
    host: Annotated[str, Field(pattern=r"^[\w-]{1,60}$")] | None = None  # Where it runs, if not on every host.
    command: _Command | None = Field(default=None, repr=False)  # Stays in the foreground.
    start: _Command | None = Field(default=None, repr=False)
    stop: _Command | None = Field(default=None, repr=False)
    health: _Command | None = Field(default=None, repr=False)  # A URL, or a command.
    start_seconds: _Seconds = 300
    stop_seconds: _Seconds = 30
    keep_seconds: Annotated[int, Field(ge=0, le=10**7)] = 0  # After its last lease, unless the room is needed.

    @property
    def is_managed(self) -> bool:
        return self.vram_gb is not None

    @model_validator(mode="before")
    @classmethod
    def _is_not_half_a_name(cls, written: Any) -> Any:
        for key, value in written.items() if isinstance(written, dict) else ():
            if isinstance(value, dict) and key not in cls.model_fields:
                raise ValueError(f'unknown table {key!r}. A name with a dot in it needs quotes, as in "qwen2.5"')
        return written

    @model_validator(mode="after")
    def _can_be_managed(self) -> Self:
        if not self.is_managed:
            given = [name for name, field in Unit.model_fields.items() if getattr(self, name) != field.default]
            if given := [name for name in given if name != "host" or not getattr(self, "models", None)]:
                raise ValueError(f"{given[0]} means something only with vram_gb, which may be 0")
        elif bool(self.command) == bool(self.start) or bool(self.start) != bool(self.stop):
            raise ValueError("with vram_gb, give either a command that stays in the foreground, or start and stop")
        return self


class ModelUnit(Unit):
    """A model that is loaded into a slot's server, and unloaded from it."""

    @model_validator(mode="after")
    def _can_be_told_from_its_server(self) -> Self:
        if not (self.is_managed and self.health):
            raise ValueError("a model needs vram_gb, and a health check that passes only while it is loaded")
        if self.host:
            raise ValueError("a model runs on the host of its slot")
        return self
