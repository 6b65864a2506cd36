"""Docker Compose, from conda-forge."""

from longshift.settings import Settings
from longshift.starter.stack.programs import Program, install

_COMPOSE = Program("docker-compose", "5.5.1")


async def compose_program():
    await install([_COMPOSE], Settings(), print)
    return _COMPOSE.binary(Settings(), "docker-compose")
