"""The local model: weights from Hugging Face, served by Ollama."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from ...activities.locks import exclusively
from ...activities.programs import OLLAMA, Report
from ...ontology.errors import BadInput, LongshiftError
from ...settings import Slot
from .daemons import Daemon, free_port, listens_on
from .gguf import correct_pre_tokenizer
from .servers import Server

_CONTEXT_WINDOW = 16384  # Ollama's own default, 4,096, is too little for an agent.
_PREFERRED_GGUF = ("q4_k_m", "q8_0", "q4")
_TUNING_PREFIXES = ("OLLAMA_", "CUDA_", "HIP_", "ROCR_")


class LocalOllama(Server):
    name = "ollama"
    program = OLLAMA
    port_names = ("ollama",)

    @property
    def _models(self) -> Path:
        return self.settings.cache / "models"

    @property
    def served(self) -> str | None:
        """The model that this home last asked for."""
        file = self.settings.local_slot_file
        return Slot.model_validate_json(file.read_bytes()).model if file.exists() else None

    async def start(self) -> None:
        await self._serve(self.daemon, self.port("ollama"), self._models)

    def announce(self, repo: str) -> None:
        """Tell the workers where the `local` slot is."""
        slot = Slot(base_url=f"http://127.0.0.1:{self.port('ollama')}/v1", model=repo, server="ollama")
        draft = self.folder / "local-slot.new"
        draft.write_text(slot.model_dump_json())
        draft.replace(self.settings.local_slot_file)

    def has(self, repo: str) -> bool:
        return any(self._models.glob(f"manifests/*/{repo}/latest"))

    async def fetch(self, repo: str, report: Report) -> None:
        async with exclusively(self.settings.cache / "models.lock"):
            if self.has(repo):
                return
            # Kept until the import succeeds, so that an interrupted download goes on where it stopped.
            download = self.settings.cache / "downloads" / repo
            weights = _download(repo, download, report)
            report(f"Preparing {repo} for this machine, which takes a minute or two")
            with tempfile.TemporaryDirectory(dir=self.settings.cache, prefix="import-") as scratch:
                await self._import(repo, weights, Path(scratch))
            shutil.rmtree(download)

    async def _import(self, repo: str, weights: Path, scratch: Path) -> None:
        """Import into a store of its own, and keep only the result: Ollama leaves two full copies behind."""
        importer, port = Daemon(scratch / "pid", self.daemon.log), free_port()
        # Ollama's default penalty on repeated tokens spoils code and data, which are mostly repetition.
        (scratch / "Modelfile").write_text(f'FROM "{weights}"\nPARAMETER repeat_penalty 1.0\n')
        command = [self.program.binary(self.settings, "ollama"), "create", repo, "-f", str(scratch / "Modelfile")]
        try:
            await self._serve(importer, port, scratch)
            made = subprocess.run(
                command + (["--quantize", "q8_0"] if weights.is_dir() else []),
                env=self._environment(port, scratch),
                stdout=subprocess.DEVNULL,
                stderr=None if sys.stderr.isatty() else subprocess.PIPE,
            )
        finally:
            await importer.stop()
        if made.returncode:
            cause = (made.stderr or b"see above").decode(errors="replace").rpartition("Error:")[2].strip()
            raise LongshiftError(f"Ollama cannot import {repo}: {cause}. Try a GGUF repository of the model.")
        [manifest] = scratch.glob(f"manifests/*/{repo}/latest")
        correct_pre_tokenizer(weights, manifest, scratch / "blobs")
        listed = json.loads(manifest.read_bytes())
        blobs = {scratch / "blobs" / part["digest"].replace(":", "-") for part in [listed["config"], *listed["layers"]]}
        for file in [*blobs, manifest]:
            target = self._models / file.relative_to(scratch)
            target.parent.mkdir(parents=True, exist_ok=True)
            file.replace(target)

    async def _serve(self, daemon: Daemon, port: int, models: Path) -> None:
        command = [self.program.binary(self.settings, "ollama"), "serve"]
        await daemon.start(command, self._environment(port, models), lambda pid: listens_on(pid, port))

    def _environment(self, port: int, models: Path) -> dict[str, str]:
        return {
            **self.environment,
            "OLLAMA_CONTEXT_LENGTH": str(_CONTEXT_WINDOW),
            **{name: value for name, value in os.environ.items() if name.startswith(_TUNING_PREFIXES)},
            "OLLAMA_HOST": f"127.0.0.1:{port}",
            "OLLAMA_MODELS": str(models),
            "OLLAMA_NOPRUNE": "1",  # Other homes share the folder.
            "OLLAMA_NO_CLOUD": "1",
        }


def _download(repo: str, folder: Path, report: Report) -> Path:
    """The model's GGUF file if it has one, otherwise a folder of its safetensors."""
    import httpx2
    from huggingface_hub import model_info, snapshot_download
    from huggingface_hub.errors import HfHubHTTPError

    try:
        names = [file.rfilename for file in model_info(repo).siblings or ()]
        whole = [name for name in names if name.endswith(".gguf") and "-of-" not in name and "mmproj" not in name]
        gguf = next((name for kind in (*_PREFERRED_GGUF, "") for name in whole if kind in name.lower()), None)
        parts = [name for name in names if "/" not in name and name.endswith((".safetensors", ".json", ".model"))]
        if not gguf and not any(name.endswith(".safetensors") for name in parts):
            raise BadInput(f"{repo} has neither safetensors nor a single-file GGUF. Choose another repository.")
        report(f"Fetching {repo} from Hugging Face")
        snapshot_download(repo, local_dir=folder, allow_patterns=[gguf] if gguf else parts)
    except HfHubHTTPError as error:
        raise BadInput(
            f"Hugging Face answered {error.response.status_code} for {repo}. "
            "Check the name. A gated model also needs HF_TOKEN."
        ) from None
    except (httpx2.HTTPError, OSError) as error:
        raise LongshiftError(f"Could not fetch {repo} from Hugging Face: {error}") from None
    return folder / gguf if gguf else folder
