"""Encryption at rest, for credentials and for the API key that a run was started with."""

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
            return Fernet(key.strip().replace("+", "-").replace("/", "_"))  # It takes only the URL-safe alphabet.
        except ValueError:
            raise BadInput("secret_key must be 32 bytes in base64, as from `openssl rand -base64 32`.") from None

    def encrypt(self, text: str) -> str:
        return self._fernet.encrypt(text.encode()).decode()

    def decrypt(self, sealed: str) -> str:
        try:
            return self._fernet.decrypt(sealed).decode()
        except InvalidToken:
            raise LongshiftError(
                "This worker cannot decrypt a stored key. Give every machine the same LONGSHIFT_SECRET_KEY."
            ) from None

    def seal(self, slot: Slot) -> str:
        return self.encrypt(slot.model_dump_json())

    def unseal(self, sealed: str) -> Slot:
        return Slot.model_validate_json(self.decrypt(sealed))
