"""Which endpoint and which model serve an agent."""

import os
import re

from ...ontology.errors import BadInput, choices
from ...settings import DEFAULT_SLOT, LOCAL_SLOT, Settings, Slot

DEFAULT_LOCAL_REPO = "HuggingFaceTB/SmolLM2-1.7B-Instruct"

NO_MODEL = """No model is set. Choose one:
  --model local                                   a small open model on this machine, with no key
  --model local:REPO                              another open model from Hugging Face
  OPENAI_API_KEY=... and --model NAME             OpenAI
  OPENAI_BASE_URL=http://... and --model NAME     Ollama, llama.cpp, vLLM, LM Studio, OpenRouter
LONGSHIFT_MODEL stands in for --model. A run started through Temporal uses those of the worker."""


def local_repo(model: str | None) -> str | None:
    """The Hugging Face repository that `local` or `local:REPO` means, or None for any other model."""
    name, has_repo, repo = (model or "").partition(":")
    if name.lower() != LOCAL_SLOT:
        return None
    if has_repo and not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repo, re.ASCII):
        raise BadInput(f"{model!r} must name a Hugging Face repository, as in local:{DEFAULT_LOCAL_REPO}.")
    return repo or DEFAULT_LOCAL_REPO


class Slots:
    """The slots of one run. `own_default` is that of the command which started it."""

    def __init__(self, settings: Settings, own_default: Slot | None = None) -> None:
        self._settings = settings
        self._default = own_default or settings.default_slot

    def place(self, slot_name: str | None, model: str | None) -> tuple[str, str]:
        """The slot and model for an agent that asks for these, or for nothing in particular."""
        name = slot_name or DEFAULT_SLOT
        if name == DEFAULT_SLOT:
            model = model or (self._default and self._default.model) or self._settings.model
        if repo := local_repo(model):
            name, model = LOCAL_SLOT, repo
        elif name == DEFAULT_SLOT and not (self._default or model) and self._settings.local_slot_file.exists():
            name = LOCAL_SLOT
        model = model or self.get(name).model
        if not model:
            raise BadInput(NO_MODEL if name == DEFAULT_SLOT else f"Slot {name!r} has no model. Set one.")
        return name, model

    def fallback(self, name: str, model: str) -> tuple[str, str] | None:
        """The slot and model that the operator has named to stand in. They have no fallback in turn."""
        slot = self.get(name)
        if not (slot.fallback_slot or slot.fallback_model):
            return None
        other = slot.fallback_slot or name
        try:
            place = self.place(other, slot.fallback_model or self.get(other).model or model)
            if place != (name, model) and self.get(place[0]).is_leased:
                raise BadInput(f"Slot {place[0]!r} is leased to runs, and a fallback holds no lease.")
        except BadInput as error:
            raise BadInput(f"The fallback of slot {name!r} cannot be used. {error}") from None
        return None if place == (name, model) else place

    def capacity(self, name: str) -> int:
        """Ollama serves one request at a time unless it is told otherwise."""
        return 1 if name == LOCAL_SLOT else self.get(name).concurrency

    def model_of(self, name: str) -> str | None:
        return self.get(name).model

    def get(self, name: str) -> Slot:
        if name == LOCAL_SLOT:
            if not self._settings.local_slot_file.exists():
                raise BadInput("No local model is served here. Start one with `longshift up --model local`.")
            return Slot.model_validate_json(self._settings.local_slot_file.read_bytes())
        slot = self._default if name == DEFAULT_SLOT else self._settings.slots.get(name)
        if slot is None and name == DEFAULT_SLOT:
            raise BadInput(NO_MODEL)
        if slot is None:
            known = {DEFAULT_SLOT, LOCAL_SLOT, *self._settings.slots}
            raise BadInput(f"No slot {name!r} in config.toml. {choices(name, known)}")
        if slot.api_key_env and not slot.api_key:
            if not (key := os.environ.get(slot.api_key_env, "").strip()):
                raise BadInput(f"Slot {name!r} takes its key from {slot.api_key_env}, which is not set.")
            return slot.model_copy(update={"api_key": key})
        return slot


def own_slot(settings: Settings) -> Slot | None:
    """The endpoint, key and model of this process, which the runs that it starts use."""
    if settings.default_slot:
        return Slots(settings).get(DEFAULT_SLOT)
    return Slot(model=settings.model) if settings.model else None


class NoSlots(Slots):
    """For a run that plays a recording, and so needs no endpoint."""

    def place(self, slot_name: str | None, model: str | None) -> tuple[str, str]:
        return DEFAULT_SLOT, "recording"

    def get(self, name: str) -> Slot:
        return Slot()
