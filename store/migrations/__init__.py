"""Alembic migrations, applied by whichever process first finds the schema out of date."""

from pathlib import Path

from sqlalchemy import Connection, text

from ...ontology.errors import LongshiftError

_FOLDER = Path(__file__).parent
_MIGRATION_LOCK = 0x4C53_0001

# Files are named after their revision, so the newest is known without importing Alembic.
REVISIONS = sorted(file.name.split("_")[0] for file in _FOLDER.glob("versions/[0-9]*.py"))


def upgrade(connection: Connection, current: str | None, to: str = "head") -> None:
    if current is not None and current not in REVISIONS:
        raise LongshiftError(f"The database (schema {current}) is newer than this Longshift. Upgrade Longshift.")
    from alembic import command
    from alembic.config import Config

    connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
    connection.execute(text(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"))
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    command.upgrade(config, to)
