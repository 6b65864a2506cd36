"""The plan of one film, as the worker hands it to the process that cuts it."""

from ....ontology.base import Frozen

FRAME_RATE = 24
PLAN, FILM = "cut.json", "film.mp4"


class Shot(Frozen):
    file: str
    name: str  # The agent's path, for messages only.
    frames: int


class Track(Frozen):
    """Bare 16-bit samples."""

    file: str
    rate: int
    channels: int


class Cut(Frozen):
    ffmpeg: str
    width: int
    height: int
    moves: bool
    most_bytes: int
    shots: list[Shot]
    tracks: list[Track]

    @property
    def seconds(self) -> float:
        return sum(shot.frames for shot in self.shots) / FRAME_RATE
