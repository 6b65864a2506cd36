"""What a team's sandbox and network settings must get right together."""

from collections.abc import Iterator
from itertools import permutations
from pathlib import PurePosixPath

from ..ontology.errors import choices
from ..ontology.files import MOUNT
from .containers import AgentContainerSettings
from .schema import TeamConfig


def own_containers(team: TeamConfig) -> Iterator[tuple[str, AgentContainerSettings]]:
    owners = [(f"team.nodes[{index}]", node) for index, node in enumerate(team.nodes)]
    for at, owner in (*owners, ("team.subagent_defaults", team.subagent_defaults)):
        if owner and owner.container_settings:
            yield f"{at}.container_settings", owner.container_settings


def container_flaws(team: TeamConfig) -> Iterator[str]:
    if team.allowed_domains and team.network_policy in ("Unrestricted", "Isolated"):
        yield f"team.allowed_domains: has no effect under {team.network_policy}. Set network_policy to 'AllowlistOnly'."
    if team.network_policy == "AllowlistOnly" and not team.allowed_domains:
        yield "team.allowed_domains: is empty, so AllowlistOnly allows nothing. List some, or use 'Isolated'."

    shared, ids = team.shared_workspace, {node.id for node in team.nodes}
    places = [mount.container_path for mount in team.mounted_paths or ()]
    if shared and shared.enabled:
        places.append(shared.mount_path)
        for name in set(shared.read_only_agents) - ids:
            yield f"team.shared_workspace.readOnlyAgents: no node {name!r}. {choices(name, ids)}"
        if not (shared.host_path or PurePosixPath(shared.mount_path).is_relative_to(MOUNT)):
            yield f"team.shared_workspace.mountPath: without a hostPath it must be a folder of {MOUNT}."
    yield from _overlaps("team.mounted_paths", places)

    for at, own in own_containers(team):
        if own.pool_settings and own.isolation_mode != "pooled":
            yield f"{at}.poolSettings: has no effect. Set isolationMode to 'pooled'."
        if own.network.allowed_hosts and own.network.network_mode == "none":
            yield f"{at}.network.allowedHosts: has no effect under the networkMode 'none'. Remove one."
        if own.private_mounts:
            yield from _overlaps(f"{at}.privateMounts", [*places, *(m.container_path for m in own.private_mounts)])


def _overlaps(at: str, places: list[str]) -> Iterator[str]:
    for inner, outer in permutations(places, 2):
        if PurePosixPath(inner).is_relative_to(outer):
            yield f"{at}: {inner!r} overlaps the mount {outer!r}. Give each a place of its own."
            return
