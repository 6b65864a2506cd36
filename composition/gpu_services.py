"""Which GPU service each media tool calls."""

from collections.abc import Iterable

_IMAGE_SERVICES = {"qwen": "comfyui-qwen", "z-image": "comfyui-zimage"}
MEDIA_SERVICES = ("comfyui", *_IMAGE_SERVICES.values(), "comfyui-video", "qwen-tts", "qwen-tts-design")


def image_service(image_model: str | None) -> str:
    return _IMAGE_SERVICES.get(image_model or "", "comfyui")


def service_of(tool: str, image_model: str | None) -> str | None:
    if tool.startswith("comfyui_"):
        return "comfyui-video" if tool.startswith("comfyui_video") else image_service(image_model)
    if tool.startswith("tts_"):
        return "qwen-tts-design" if "design" in tool else "qwen-tts"
    return None


def services_of(tools: Iterable[str], image_model: str | None) -> list[str]:
    return sorted({service for tool in tools if (service := service_of(tool, image_model))})
