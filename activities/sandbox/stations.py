"""Which agents share a sandbox. Those with the same settings and the same vaults do."""

from collections.abc import Mapping
from dataclasses import dataclass

from ...composition.containers import AgentContainerSettings, NetworkConfig, PoolSettings, ResourceLimits
from ...composition.schema import TeamConfig
from ...ontology import events as ev
from ..agents import SUBAGENT
from ..network.rules import Rules

TEAM, SUBAGENTS = "@team", "@subagent"


@dataclass(frozen=True)
class Station:
    """A sandbox's place in the team. It rules its agents' file and web tools too, even if it is never started."""

    team: TeamConfig
    name: str
    own: AgentContainerSettings
    vaults: tuple[str, ...]
    only_reads_shared: bool
    agents: list[str]

    @property
    def image(self) -> str:
        return self.own.base_image or self.team.base_image

    @property
    def resources(self) -> ResourceLimits:
        return self.own.resources or self.team.default_resources

    @property
    def init_commands(self) -> list[str]:
        """They were written for the team's image."""
        return (self.team.container_init_commands or []) if self.image == self.team.base_image else []

    def rules(self, private_hosts: list[str], *, for_init: bool = False) -> Rules:
        policy, own, domains = self.team.network_policy, self.own.network, self.team.allowed_domains
        is_closed = policy == "Isolated" or (policy == "SetupOnly" and not for_init)
        allowlists: list[tuple[str, ...]] = [()] if is_closed else [tuple(domains)] if domains else []
        if not for_init and (own.isolate_network or own.allowed_hosts or own.network_mode == "none"):
            allowlists.append(tuple(own.allowed_hosts))
        return Rules(tuple(allowlists), tuple(private_hosts))


def stations_of(team: TeamConfig, agents: Mapping[str, ev.Agent]) -> dict[str, Station]:
    shared = team.shared_workspace
    readers = set(shared.read_only_agents if shared and shared.enabled else ())
    seats = [(node.id, [node.id], node.container_settings, node.id in readers) for node in team.nodes]
    if subagents := [name for name in agents if name.startswith(SUBAGENT)]:
        spawners = [node for node in team.nodes if "spawn_subagents" in agents[node.id].tools]
        wishes = [owner.container_settings for owner in [*filter(None, [team.subagent_defaults]), *spawners]]
        given = [wish for wish in wishes if wish]
        # Settings of their own free them from their lead's network only if they name another.
        network = next((wish.network for wish in given if wish.network != NetworkConfig()), NetworkConfig())
        theirs = given[0].model_copy(update={"network": network}) if given else None
        seats.append((SUBAGENTS, subagents, theirs, any(node.id in readers for node in spawners)))

    usual, stations = AgentContainerSettings(), dict[str, Station]()
    names: dict[tuple[object, ...], str] = {(usual.model_dump_json(), (), False, ""): TEAM}
    for seat, ids, wish, only_reads in seats:
        own, vaults = wish or usual, tuple(agents[ids[0]].binding.vaults)
        is_alone = own.requires_isolation or own.isolation_mode == "dedicated"
        name = names.setdefault((own.model_dump_json(), vaults, only_reads, seat * is_alone), seat)
        pool = [f"{name}#{number + 1}" for number in range((own.pool_settings or PoolSettings()).size)]
        for member in pool if own.isolation_mode == "pooled" else [name]:
            stations.setdefault(member, Station(team, member, own, vaults, only_reads, [])).agents.extend(ids)
    return stations
