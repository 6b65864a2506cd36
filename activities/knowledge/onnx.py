"""A sentence-embedding model in ONNX form, from Hugging Face or a folder. Everything here blocks."""

import os
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy
import onnxruntime
from cachetools import TTLCache
from tokenizers import Tokenizer, Truncation

from ...store.knowledge.vectors import NoVectors, Vector

# The first is a quarter of the size and over twice as fast.
_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_MOST_TOKENS = 256  # What sentence models are trained on.

_loading = threading.Lock()
_models: dict[str, "Model"] = {}
_failures: TTLCache[str, str] = TTLCache(16, ttl=60)  # Or each search would wait for the network again.


class Model:
    def __init__(self, tokenizer: Path, weights: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(tokenizer)).compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = max(1, min(4, (os.cpu_count() or 1) // 2))
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        self._inputs = [wanted.name for wanted in self._session.get_inputs()]
        self.remembered = cache(self.vector)

    def vector(self, text: str) -> Vector:
        """One text at a time: a batch is no faster on a CPU, and would make a vector depend on its neighbours."""
        tokens = self._tokenizer.encode(text, padding=None, truncation=Truncation(max_length=_MOST_TOKENS))
        given = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
        states = self._session.run(None, {name: numpy.array([given[name]], numpy.int64) for name in self._inputs})
        mean = numpy.atleast_2d(numpy.asarray(states[0])[0]).mean(axis=0)
        return (mean / numpy.linalg.norm(mean)).tolist()


def loaded(name: str, cache_folder: Path) -> Model:
    with _loading:
        if failure := _failures.get(name):
            raise NoVectors(failure)
        if name not in _models:
            try:
                model = Model(_file(name, cache_folder, "tokenizer.json"), _file(name, cache_folder, *_WEIGHTS))
                model.vector("It works.")
            except Exception as error:  # The hub, the tokenizer and the runtime have no base class in common.
                cause = " ".join(str(error).split())[:300].rstrip(".")
                _failures[name] = failure = f"The embedding model {name} cannot be loaded: {cause}."
                raise NoVectors(failure) from None
            _models[name] = model
        return _models[name]


def _file(name: str, cache_folder: Path, *choices: str) -> Path:
    """The first of these that the model has. The network is asked only if the cache has none."""
    if name.startswith(("/", "~")):
        for file in (Path(name).expanduser() / choice for choice in choices):
            if file.is_file():
                return file
        raise FileNotFoundError(f"it has no {' or '.join(choices)}")

    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    for choice in choices:
        if isinstance(cached := try_to_load_from_cache(name, choice, cache_folder), str):
            return Path(cached)
    for choice in choices[:-1]:
        with suppress(EntryNotFoundError):
            return Path(hf_hub_download(name, choice, cache_dir=cache_folder))
    return Path(hf_hub_download(name, choices[-1], cache_dir=cache_folder))
