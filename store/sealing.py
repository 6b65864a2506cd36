"""Encryption at rest, for the API key that a run was started with."""

from functools import cached_property

from cryptography.fernet import Fernet, InvalidToken

from ..ontology.errors import BadInput, LongshiftError
from ..settings import Settings, Slot


class Sealer:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @cached_property
    def _fernet(self) -> Fernet:
        key = self._settings.secret_key or self._settings.remembered("secret.key", Fernet.generate_key().decode())
        try:
            return Fernet(key)
        except ValueError:
            raise BadInput("secret_key must be 32 bytes in base64, as from `openssl rand -base64 32`.") from None

    def seal(self, slot: Slot) -> str:
        return self._fernet.encrypt(slot.model_dump_json().encode()).decode()

    def unseal(self, sealed: str) -> Slot:
        try:
            return Slot.model_validate_json(self._fernet.decrypt(sealed))
        except InvalidToken:
            raise LongshiftError(
                "This worker cannot decrypt the run's API key. Give every machine the same LONGSHIFT_SECRET_KEY."
            ) from None
