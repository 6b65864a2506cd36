"""What deployments keep on their host."""

from pathlib import Path

from ...settings import Settings


def sandbox_folder(settings: Settings, deployment: str, version: int) -> Path:
    return settings.folder("sandboxes") / f"app-{deployment}-{version}"


def sandbox_folders(settings: Settings, deployment: str = "*") -> list[Path]:
    return list(settings.home.glob(f"sandboxes/app-{deployment}-*"))


def data_folder(settings: Settings, deployment: str) -> Path:
    """All versions of an app share it, and backups include it."""
    return settings.folder("deployments", deployment)
