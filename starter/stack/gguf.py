"""Correcting how an imported model splits text into words.

Ollama does not recognise SmolLM's pre-tokenizer, and falls back to one that parts punctuation from the space before
it. The model then reads code in tokens that it was not trained on, and copies it with ever more spaces.
"""

import hashlib
import json
import struct
from pathlib import Path
from typing import BinaryIO

_STRING, _ARRAY = 8, 9
_SIZES = {0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}
_ALIGNMENT = 32


def correct_pre_tokenizer(download: Path, manifest: Path, blobs: Path) -> None:
    if not (tokenizer := download / "tokenizer.json").exists():
        return
    steps = (json.loads(tokenizer.read_bytes()).get("pre_tokenizer") or {}).get("pretokenizers", ())
    if [step["type"] for step in steps] != ["Digits", "ByteLevel"]:
        return
    listed = json.loads(manifest.read_bytes())
    layer = next(layer for layer in listed["layers"] if layer["mediaType"].endswith(".model"))
    blob = blobs / layer["digest"].replace(":", "-")
    with blob.open("r+b") as file:
        header = _header(file)
        # The weights stay where they are, unless the byte saved moves the padding before them to another block.
        if _setting(b"default") not in header or len(header) % _ALIGNMENT == 1:
            return
        file.seek(0)
        file.write(header.replace(_setting(b"default"), _setting(b"smollm")) + b"\0")
        file.seek(0)
        layer["digest"] = f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
    blob.rename(blobs / layer["digest"].replace(":", "-"))
    manifest.write_text(json.dumps(listed))


def _setting(name: bytes) -> bytes:
    return b"tokenizer.ggml.pre" + struct.pack("<IQ", _STRING, len(name)) + name


def _header(file: BinaryIO) -> bytes:
    def number(size: int) -> int:
        return int.from_bytes(file.read(size), "little")

    def skip(kind: int) -> None:
        if kind == _ARRAY:
            kind = number(4)
            for _ in range(number(8)):
                skip(kind)
        else:
            file.read(number(8) if kind == _STRING else _SIZES[kind])

    file.seek(8)
    tensors, settings = number(8), number(8)
    for _ in range(settings):
        skip(_STRING)
        skip(number(4))
    for _ in range(tensors):
        skip(_STRING)
        file.read(8 * number(4) + 12)
    end = file.tell()
    file.seek(0)
    return file.read(end)
