"""Settings: `config.toml` in the home folder, overridden by environment variables."""

import os
import re
import secrets
import tempfile
import tomllib
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import platformdirs
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from .ontology.errors import BadInput, choices, problems_in
from .ontology.extensions import Hook, McpServer, ServerName
from .ontology.hosts import checked_entry
from .ontology.units import Gpu, ModelUnit, Unit, UnitName

DEFAULT_SLOT = "default"
LOCAL_SLOT = "local"
_PIPER_VOICES = ("en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high")


def _web_address(url: str) -> str:
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be a URL such as http://localhost:8080/v1")
    return parts.geturl().rstrip("/")


def _bucket_address(url: str) -> str:
    if not re.fullmatch(r"s3://[\w.-]+(/[\w.=-]+)*/?", url.strip(), re.ASCII):
        raise ValueError("must look like s3://bucket/prefix, with credentials in the AWS_ variables")
    return url.strip().rstrip("/")


def _header_safe(key: str) -> str:
    if not (key.strip().isascii() and key.strip().isprintable()):
        raise ValueError("has characters that no API key has")
    return key.strip()


WebAddress = Annotated[str, AfterValidator(_web_address)]
ApiKey = Annotated[str, AfterValidator(_header_safe)]
Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
Backend = Annotated[Literal["docker", "bubblewrap"], BeforeValidator(lambda name: str(name).lower())]
ServerKind = Literal["openai", "openrouter", "ollama", "llama.cpp", "vllm", "lmstudio", "generic"]


class Slot(Unit):
    """A named model endpoint. What is left unset is found out from the server."""

    base_url: WebAddress = "https://api.openai.com/v1"
    api_key: ApiKey | None = Field(default=None, repr=False)
    api_key_env: str | None = None
    model: str | None = None
    server: ServerKind | None = None
    native_tools: bool | None = None
    vision: bool | None = None
    context_window: PositiveInt | None = None
    concurrency: PositiveInt = 8
    takes_subagents: bool = True
    usd_per_million_input: NonNegativeFloat | None = None
    usd_per_million_output: NonNegativeFloat | None = None
    fallback_slot: str | None = None
    fallback_model: str | None = None
    fallback_after_seconds: Annotated[int, Field(ge=0, le=10**9)] = 15
    fallback_for_seconds: Annotated[int, Field(ge=0, le=10**9)] = 60
    models: dict[str, ModelUnit] = Field(default_factory=dict)

    @property
    def is_leased(self) -> bool:
        return self.is_managed or bool(self.models)


class Service(Unit):
    """A server that tools call, such as ComfyUI or a speech endpoint."""

    url: WebAddress
    api_key: ApiKey | None = Field(default=None, repr=False)
    model: str | None = None


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="LONGSHIFT_", env_ignore_empty=True, validate_by_name=True, extra="forbid"
    )

    home: Folder = Field(default_factory=lambda: platformdirs.user_data_path("longshift"))
    cache: Folder = Field(default_factory=lambda: platformdirs.user_cache_path("longshift"))

    model: str | None = None
    openai_base_url: WebAddress | None = Field(default=None, validation_alias="OPENAI_BASE_URL")
    openai_api_key: ApiKey | None = Field(default=None, validation_alias="OPENAI_API_KEY", repr=False)
    slots: dict[str, Slot] = Field(default_factory=dict)
    services: dict[UnitName, Service] = Field(default_factory=dict)
    gpus: dict[UnitName, Gpu] = Field(default_factory=dict)

    temporal_address: str | None = Field(default=None, validation_alias="TEMPORAL_ADDRESS")
    temporal_ui_url: WebAddress | None = None
    database_url: str | None = Field(default=None, repr=False)
    secret_key: str | None = Field(default=None, repr=False)
    local_worker: bool = True
    drain_seconds: NonNegativeFloat = 60
    blob_url: Annotated[str, AfterValidator(_bucket_address)] | None = None
    host_lost_after_seconds: Annotated[int, Field(ge=5, le=10**9)] = 600

    api_token: Annotated[ApiKey, Field(min_length=16)] | None = Field(default=None, repr=False)
    public_url: WebAddress | None = None

    sandbox: Backend | None = None
    allowed_roots: list[Folder] = Field(default_factory=list)

    searxng_url: WebAddress | None = None
    allowed_hosts: list[Annotated[str, AfterValidator(checked_entry)]] = Field(default_factory=list)
    package_hosts: list[Annotated[str, AfterValidator(checked_entry)]] = Field(default_factory=list)
    allowed_mounts: list[Folder] = Field(default_factory=list)
    allowed_writable_mounts: list[Folder] = Field(default_factory=list)
    mcp_servers: dict[ServerName, McpServer] = Field(default_factory=dict)
    hooks: dict[str, Hook] = Field(default_factory=dict)

    image_finishing: bool = False

    embedding_model: str | None = None
    embedding_slot: str | None = None
    piper_voices: Annotated[list[str], Field(min_length=1)] = Field(default_factory=lambda: list(_PIPER_VOICES))

    announce_command: str | None = None
    remind_after_seconds: PositiveInt | None = None
    restricted_tools: list[str] = Field(default_factory=list)

    planning_reasoning_effort: str | None = None
    verification: bool = False
    decision_mode: Annotated[Literal["off", "shadow", "on"], BeforeValidator(lambda mode: str(mode).lower())] = "off"
    decision_slot: str | None = None
    decision_timeout_seconds: PositiveInt = 60
    summary_slot: str | None = None

    step_rounds: Annotated[int, Field(ge=1, le=20)] = 3
    quick_create_seconds: Annotated[int, Field(ge=1, le=86_400)] = 300
    model_outage_seconds: PositiveInt = 3600
    model_silence_seconds: PositiveInt = 600
    command_timeout_seconds: PositiveInt = 600
    render_timeout_seconds: PositiveInt = 1800
    max_command_output_mb: PositiveInt = 256
    max_file_mb: PositiveInt = 64
    max_workspace_files: PositiveInt = 500_000
    max_workspace_gb: PositiveInt = 20

    @model_validator(mode="after")
    def _units_name_their_gpus(self) -> Self:
        units: dict[str, Unit] = {f"services.{name}": service for name, service in self.services.items()}
        for name, slot in self.slots.items():
            units |= {f"slots.{name}": slot} | {f"slots.{name}.models.{key}": one for key, one in slot.models.items()}
        for at, unit in ((at, unit) for at, unit in units.items() if unit.is_managed):
            if not self.gpus:
                raise ValueError(f"{at}: has vram_gb, but there is no GPU. Add a table [gpus.main] with its vram_gb")
            if unit.gpu not in self.gpus and (unit.gpu or len(self.gpus) > 1):
                raise ValueError(f"{at}.gpu: must name its GPU. {choices(unit.gpu or '', self.gpus)}")
        return self

    @model_validator(mode="after")
    def _fallbacks_name_slots(self) -> Self:
        known = {DEFAULT_SLOT, LOCAL_SLOT, *self.slots}
        for name, slot in self.slots.items():
            if (other := slot.fallback_slot) and other not in known:
                raise ValueError(f"slots.{name}.fallback_slot: no slot {other!r}. {choices(other, known)}")
        return self

    @classmethod
    def load(cls, home: Path | None = None) -> "Settings":
        try:
            environment = {key.lower(): value for key, value in EnvSettingsSource(cls)().items()}
        except SettingsError as error:
            raise BadInput(f'Environment: {error}. Lists and tables are JSON, such as ["/srv"].') from None
        environment |= {"home": home} if home else {}
        home = Path(environment.get("home") or platformdirs.user_data_path("longshift")).expanduser()
        file = home / "config.toml"
        try:
            return cls.model_validate(_read_config(file) | environment)
        except ValidationError as error:
            raise BadInput(f"Bad setting in the environment or {file}: {'; '.join(problems_in(error))}") from None

    @property
    def default_slot(self) -> Slot | None:
        configured = self.slots.get(DEFAULT_SLOT)
        if configured and self.openai_base_url in (None, configured.base_url):
            return configured.model_copy(update={"model": self.model or configured.model})
        if self.openai_base_url or self.openai_api_key:
            address = self.openai_base_url or Slot().base_url
            return Slot(base_url=address, api_key=self.openai_api_key, model=self.model)
        return None

    @property
    def local_slot_file(self) -> Path:
        """Where the local stack says which model it serves, and at what address."""
        return self.home / "stack" / "local-slot.json"

    @cached_property
    def host_id(self) -> str:
        """Names this home among the machines that share one Temporal namespace."""
        return self.remembered("host-id", secrets.token_hex(4))

    def program_folder(self, name: str, version: str) -> Path:
        return self.cache / "programs" / f"{name}-{version}"

    def model_folder(self, kind: str) -> Path:
        is_read_only = self.cache.exists() and not os.access(self.cache, os.W_OK)  # As in the container image.
        return (self.home if is_read_only else self.cache) / kind

    def folder(self, *parts: str) -> Path:
        """A folder in the home, which only its owner may enter."""
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = self.home
        for part in parts:
            path /= part
            path.mkdir(mode=0o700, exist_ok=True)
        return path

    def remembered(self, name: str, first_value: str) -> str:
        """A private value kept in the home. When two processes race to set it, both get the winner's."""
        path = self.folder() / name
        if not path.exists():
            with tempfile.NamedTemporaryFile("w", dir=self.home) as draft, suppress(FileExistsError):
                draft.write(first_value)
                draft.flush()
                os.fsync(draft.fileno())
                os.link(draft.name, path)
        return path.read_text()


def _read_config(file: Path) -> dict[str, Any]:
    try:
        written = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise BadInput(f"{file}: {error}") from None
    values = {key.lower().replace("-", "_").removeprefix("longshift_"): value for key, value in written.items()}
    known = Settings.model_fields.keys() - {"home"}
    for key in values.keys() - known:
        raise BadInput(f"{file}: unknown setting {key!r}. {choices(key, known)}")
    return values
