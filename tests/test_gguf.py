"""An imported model's pre-tokenizer is corrected in place."""

import hashlib
import json
import struct

import pytest

from longshift.starter.stack.gguf import correct_pre_tokenizer


def text(value):
    return struct.pack("<Q", len(value)) + value


def model_file(pre_tokenizer):
    settings = text(b"tokens") + struct.pack("<IIQ", 9, 8, 2) + text(b"a") + text(b"bc")
    settings += text(b"tokenizer.ggml.pre") + struct.pack("<I", 8) + text(pre_tokenizer)
    header = b"GGUF" + struct.pack("<IQQ", 3, 1, 2) + settings + text(b"w") + struct.pack("<IQIQ", 1, 2, 0, 0)
    return header + bytes(-len(header) % 32) + b"weights!"


@pytest.mark.parametrize(("steps", "expected"), [(["Digits", "ByteLevel"], b"smollm"), (["Split"], b"default")])
def test_only_smollms_is_changed_and_the_weights_stay_in_place(tmp_path, steps, expected):
    described = {"pre_tokenizer": {"pretokenizers": [{"type": step} for step in steps]}}
    (tmp_path / "tokenizer.json").write_text(json.dumps(described))
    digest = hashlib.sha256(model_file(b"default")).hexdigest()
    (tmp_path / f"sha256-{digest}").write_bytes(model_file(b"default"))
    (manifest := tmp_path / "manifest").write_text(
        json.dumps({"layers": [{"mediaType": "a.model", "digest": f"sha256:{digest}"}]})
    )

    correct_pre_tokenizer(tmp_path, manifest, tmp_path)

    [blob] = tmp_path.glob("sha256-*")
    assert (
        blob.read_bytes() == model_file(expected)
        and blob.name == f"sha256-{hashlib.sha256(blob.read_bytes()).hexdigest()}"
    )
    assert json.loads(manifest.read_text())["layers"][0]["digest"] == blob.name.replace("-", ":")
