"""Docker Compose, from conda-forge."""

from longshift.activities.programs import Program, install
from longshift.settings import Settings

_COMPOSE = Program("docker-compose", "5.5.1")


async def compose_program():
    await install([_COMPOSE], Settings(), print)
    return _COMPOSE.binary(Settings(), "docker-compose")
