"""Uncompressed sound, read from and written as WAV."""

import io
import wave
from collections.abc import Sequence
from dataclasses import dataclass, replace

_WIDTH = 2


class NotSound(Exception):
    """The message continues a sentence that begins with the file's name."""


@dataclass(frozen=True)
class Sound:
    samples: bytes  # 16 bits each, little-endian.
    rate: int
    channels: int = 1

    @classmethod
    def of(cls, wav: bytes) -> "Sound":
        """The length in the header is only a limit, since a server that streams cannot know it."""
        wrong = NotSound("is not a 16-bit PCM WAV file, mono or stereo, of 8 to 96 kHz")
        try:
            with wave.open(io.BytesIO(wav)) as file:
                channels, width, rate, frames, *_ = file.getparams()
                samples = file.readframes(frames)
        except (wave.Error, EOFError, RuntimeError):
            raise wrong from None
        if width != _WIDTH or channels > 2 or not 8000 <= rate <= 96_000:
            raise wrong
        if not (whole := len(samples) - len(samples) % (channels * _WIDTH)):
            raise NotSound("is empty")
        return cls(samples[:whole], rate, channels)

    @classmethod
    def joined(cls, parts: Sequence["Sound"], pause: float) -> "Sound":
        """The parts must share their rate and channels."""
        return replace(parts[0], samples=parts[0].silence(pause).join(part.samples for part in parts))

    @property
    def seconds(self) -> float:
        return len(self.samples) / (self.rate * self.channels * _WIDTH)

    def silence(self, seconds: float) -> bytes:
        return bytes(round(seconds * self.rate) * self.channels * _WIDTH)

    def as_wav(self) -> bytes:
        with wave.open(wav := io.BytesIO(), "wb") as file:
            file.setparams((self.channels, _WIDTH, self.rate, 0, "NONE", ""))
            file.writeframes(self.samples)
        return wav.getvalue()
