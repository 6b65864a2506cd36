"""Settling, once per run, what every model user runs as: the nodes, their subagents, and the reviewers."""

from collections.abc import Iterable

from ..composition.library import Library
from ..composition.resolver import lead_of, requestable_tools, usable_tools
from ..composition.reviews import VerificationConfig
from ..composition.schema import SubagentDefaults, TeamConfig, TeamNode
from ..ontology import events as ev
from ..ontology.extensions import matches
from ..settings import DEFAULT_SLOT, Settings
from .limits import breaker_for
from .models.slots import Slots

# No node's id starts with @.
VERIFIER, JUDGE, DECIDER, CRITIC, SUBAGENT = "@verifier", "@judge", "@decider", "@critic:", "@subagent:"
SUMMARISER = "@summariser"

ONLY_FILES_COUNT = "Only what you save with your tools counts, not what you say."
_HOUSE_RULES = f"You work on files in a workspace, where paths are relative. {ONLY_FILES_COUNT}"
_SUBAGENT_PROMPT = (
    "You are a subagent, one of several that work side by side. Do your own task and no other. "
    "Only your final reply reaches the lead, so put all that it needs in it."
)


def verification_of(team: TeamConfig, settings: Settings) -> VerificationConfig:
    """A team's own block decides. Without one, the operator's switch does."""
    return team.verification or VerificationConfig(enabled=settings.verification)


def settle_agents(team: TeamConfig, library: Library, slots: Slots, settings: Settings) -> dict[str, ev.Agent]:
    cast = _Cast(team, library, slots, [*settings.restricted_tools, *(team.restricted_tools or ())])
    agents = {node.id: cast.member(node) for node in team.nodes}
    lead = agents[lead_of(team).id]
    if any("spawn_subagents" in agent.tools for agent in agents.values()):
        agents |= {agent.id: agent for agent in cast.subagents(lead, agents.values(), settings)}

    block = verification_of(team, settings)
    verifier_slot = team.verifier_instance or block.verifier_preferred_instance
    reviewers = [cast.reviewer(VERIFIER, lead, verifier_slot)]
    if block.enabled and (block.trajectory_judge or block.trajectory_judge_preferred_instance):
        reviewers.append(cast.reviewer(JUDGE, lead, block.trajectory_judge_preferred_instance or verifier_slot))
    if settings.decision_mode != "off":
        reviewers.append(cast.reviewer(DECIDER, lead, settings.decision_slot))
    if settings.summary_slot and (not team.memory or team.memory.enabled):
        reviewers.append(cast.reviewer(SUMMARISER, lead, settings.summary_slot))
    for node in team.nodes:
        if (wish := node.reflection) and wish.enabled:
            place = (wish.critic_preferred_instance, wish.critic_model_id) if wish.use_separate_model else (None, None)
            reviewers.append(cast.reviewer(CRITIC + node.id, agents[node.id], *place))
    return agents | {agent.id: agent for agent in reviewers}


class _Cast:
    def __init__(self, team: TeamConfig, library: Library, slots: Slots, restricted: list[str]) -> None:
        self._team, self._library, self._slots, self._restricted = team, library, slots, restricted
        lead = lead_of(team)
        default_model = team.config.model or slots.place(lead.preferred_instance, lead.model_id)[1]
        self._breaker = breaker_for(team, library, default_model)

    def member(self, node: TeamNode) -> ev.Agent:
        config = self._team.config
        slot, model = self._slots.place(node.preferred_instance, node.model_id or config.model)
        introduction = f"You are {', '.join(filter(None, [node.name or node.id, node.role]))}. {node.description}"
        return ev.Agent(
            id=node.id,
            name=node.name or node.id,
            agent_type=node.agent_type or ev.INDIVIDUAL,
            system_prompt=f"{node.system_prompt.strip() or introduction.strip()}\n\n{_HOUSE_RULES}",
            tools=usable_tools(node, self._library),
            requestable=requestable_tools(node, self._library) if self._team.tool_requests in ("grant", "ask") else [],
            restricted=[*self._restricted, *(node.restricted_tools or ())],
            unrestricted=[name for name in node.unrestricted_tools or () if not matches(name, self._restricted)],
            slot=slot,
            model=model,
            temperature=config.temperature if node.temperature is None else node.temperature,
            max_tokens=node.max_tokens or config.max_tokens,
            context_window=config.context_window,
            reasoning_effort=node.reasoning_effort or config.reasoning_effort,
            max_turns=node.max_turns or self._breaker.max_turns_per_agent,
            slot_capacity=self._slots.capacity(slot),
        )

    def subagents(self, lead: ev.Agent, members: Iterable[ev.Agent], settings: Settings) -> list[ev.Agent]:
        """One for each slot that may serve them. Unless they are pinned, they add nothing to the run's lease."""
        wish = self._team.subagent_defaults or SubagentDefaults()
        model = wish.model_id or self._team.config.model or None
        if wish.preferred_instance:
            places = [self._slots.place(wish.preferred_instance, model)]
        else:
            in_use = {(member.slot, member.model) for member in members}
            others = [
                (name, slot.model)
                for name, slot in settings.slots.items()
                if name not in (lead.slot, DEFAULT_SLOT) and slot.takes_subagents and slot.model
                if not slot.is_leased or (name, slot.model) in in_use
            ]
            own = self._slots.place(lead.slot, model) if model else (lead.slot, lead.model)
            places = [own, *(place for place in others if model in (None, place[1]))]
        changes = {
            "name": "Subagent",
            "agent_type": "subagent",
            "requestable": [],
            "system_prompt": f"{_SUBAGENT_PROMPT}\n\n{_HOUSE_RULES}",
            "tools": list(dict.fromkeys([*usable_tools(wish, self._library), "reply"])),
            "temperature": self._team.config.temperature,
            "max_tokens": wish.max_tokens or self._team.config.max_tokens,
            "max_turns": wish.max_turns,
        }
        return [self._moved(lead, SUBAGENT + slot, slot, model).model_copy(update=changes) for slot, model in places]

    def reviewer(self, name: str, like: ev.Agent, slot: str | None, model: str | None = None) -> ev.Agent:
        """On a slot of its own it uses that slot's model, if the slot names one."""
        if slot and slot != like.slot:
            model = model or self._slots.model_of(slot)
        place = self._slots.place(slot or like.slot, model or like.model)
        changes = {"name": name, "system_prompt": "", "tools": [], "temperature": 0, "reasoning_effort": None}
        return self._moved(like, name, *place).model_copy(update=changes)

    def _moved(self, agent: ev.Agent, name: str, slot: str, model: str) -> ev.Agent:
        capacity = self._slots.capacity(slot)
        return agent.model_copy(update={"id": name, "slot": slot, "model": model, "slot_capacity": capacity})
