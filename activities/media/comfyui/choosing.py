"""Which service and graphs each tool uses for a team, and whether they are there."""

from ....composition.gpu_services import image_service
from ....ontology.errors import BadInput
from ....settings import Settings
from ...services import PinnedRun
from .client import service_of
from .graph import Graph

IMAGE_TOOLS = ("comfyui_image", "comfyui_restyle")
VIDEO_TOOL = "comfyui_video"
TOOLS = (*IMAGE_TOOLS, VIDEO_TOOL)


def service_for(run: PinnedRun, tool: str) -> str:
    return "comfyui-video" if tool == VIDEO_TOOL else image_service(run.team.image_model)


def graph_for(settings: Settings, run: PinnedRun, tool: str, *, from_image: bool) -> Graph:
    model = "video" if tool == VIDEO_TOOL else run.team.image_model or "sdxl"
    return Graph.named(model + "-from-image" * from_image, settings.home)


def require_comfyui(settings: Settings, run: PinnedRun) -> None:
    """A team that could never make its pictures is stopped before it spends anything."""
    holders = {tool: agent.id for agent in run.agents.values() for tool in agent.tools if tool in TOOLS}
    for tool, agent in holders.items():
        try:
            service_of(settings, service_for(run, tool))
            for from_image in (False, True):
                graph_for(settings, run, tool, from_image=from_image)
        except BadInput as error:
            raise BadInput(f"{agent} holds {tool}, which cannot work. {error}") from None


def is_finished_at_2k(settings: Settings, run: PinnedRun) -> bool:
    return settings.image_finishing and run.team.image_model == "qwen"
