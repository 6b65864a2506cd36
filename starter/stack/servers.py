"""What the servers of a home have in common: a program, a process, and loopback ports that they keep."""

import os
from abc import ABC, abstractmethod
from typing import ClassVar

from ...activities.programs import Program
from ...settings import Settings
from .daemons import Daemon, free_port, is_free

_PASSED_ON = ("PATH", "TMPDIR", "TZ", "LD_LIBRARY_PATH")


class Server(ABC):
    name: ClassVar[str]
    program: ClassVar[Program]
    port_names: ClassVar[tuple[str, ...]]

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.folder = settings.folder("stack")
        self.daemon = Daemon(self.folder / f"{self.name}.pid", settings.folder("logs") / f"{self.name}.log")

    @property
    def environment(self) -> dict[str, str]:
        """Servers get none of the user's keys, and none of the settings meant for other servers."""
        return {name: os.environ[name] for name in _PASSED_ON if name in os.environ} | {"HOME": str(self.folder)}

    def port(self, name: str) -> int:
        return int(self.settings.remembered(f"stack/{name}.port", str(free_port())))

    def give_up_taken_ports(self) -> bool:
        """Forget the ports that something else took while this server was down, and say if there were any."""
        taken = [name for name in self.port_names if not is_free(self.port(name))]
        for name in taken:
            (self.folder / f"{name}.port").unlink()
        return bool(taken)

    @abstractmethod
    async def start(self) -> None: ...
