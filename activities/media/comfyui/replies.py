"""What ComfyUI answers, and its failures in words that say what to do."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, Field

from ....ontology.content import one_line

_MOST_FAULTS, _LONGEST = 5, 400
_MODEL_INPUTS = ("ckpt_name", "unet_name", "clip_name", "vae_name", "lora_name", "model_name", "control_net_name")


class RenderFailed(Exception):
    """The message is for the model and the operator alike."""


class Queue(BaseModel):
    # Each job is its number, its id, its graph and more.
    queue_running: list[list[Any]]
    queue_pending: list[list[Any]]

    def runs(self, job: str) -> bool:
        return any(item[1:2] == [job] for item in self.queue_running)

    def holds(self, job: str) -> bool:
        return self.runs(job) or any(item[1:2] == [job] for item in self.queue_pending)


class Fault(BaseModel):
    type: str
    message: str
    details: str = ""
    extra_info: dict[str, Any] = Field(default_factory=dict)

    def __str__(self) -> str:
        about = self.extra_info
        if self.type == "value_not_in_list" and str(about.get("input_name")).startswith(_MODEL_INPUTS):
            return f"the model file {about.get('received_value')} is not installed ({self.details})"
        if self.type == "missing_node_type":
            return f"it has no node {about.get('class_type')}, so it needs an update or a custom node"
        return f"{self.message} ({self.details})" if self.details else self.message


class NodeFaults(BaseModel):
    class_type: str
    errors: list[Fault]


class Receipt(BaseModel):
    """A graph with two outputs is queued if either is sound, so a receipt may hold both an id and faults."""

    prompt_id: str | None = None
    error: Fault | None = None
    node_errors: dict[str, NodeFaults] = Field(default_factory=dict)

    @property
    def faults(self) -> str:
        found = [f"{node.class_type} {n}: {fault}" for n, node in self.node_errors.items() for fault in node.errors]
        return "; ".join(one_line(fault, _LONGEST) for fault in (found or [str(self.error or "")])[:_MOST_FAULTS])


class Upload(BaseModel):
    name: str
    subfolder: str


class Status(BaseModel):
    status_str: str
    messages: list[tuple[str, dict[str, Any]]]


class Outcome(BaseModel):
    """A job's entry in the history, which it gets when it ends."""

    status: Status
    outputs: dict[str, dict[str, Any]]

    def saved(self, suffixes: tuple[str, ...]) -> dict[str, str]:
        """What `/view` needs to serve the job's file."""
        if self.status.status_str != "success":
            raise RenderFailed(self._failure())
        for file in self._files():
            if file.get("type") == "output" and str(file.get("filename")).lower().endswith(suffixes):
                return {key: str(file.get(key, "")) for key in ("filename", "subfolder", "type")}
        raise RenderFailed(f"The graph saved no {suffixes[0]} file. It needs a node that saves one, not a preview.")

    def _files(self) -> Iterator[dict[str, Any]]:
        for output in self.outputs.values():
            for listed in (value for value in output.values() if isinstance(value, list)):
                yield from (file for file in listed if isinstance(file, dict))

    def _failure(self) -> str:
        told = dict(self.status.messages)
        if "execution_interrupted" in told:
            return "Somebody interrupted the render in ComfyUI."
        error = told.get("execution_error", {})
        node = f"{error.get('node_type')} {error.get('node_id')}"
        cause = f"{error.get('exception_type')}: {error.get('exception_message')}"
        if "OutOfMemory" in cause or "out of memory" in cause.lower():
            return f"ComfyUI ran out of GPU memory in {node}. Try a smaller size, or a shorter video."
        return f"ComfyUI failed in {node}: {one_line(cause, _LONGEST)}"
