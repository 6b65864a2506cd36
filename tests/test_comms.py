"""Agents' notes to people and teammates, and the marks that roles and the engine put on a team."""

import threading

import pytest

from longshift.composition.loading import load, parse
from longshift.composition.resolver import resolve_designer_save
from longshift.composition.role_sync import mark_origins, sync_roles
from longshift.ontology.errors import BadInput
from support.homes import Ended, eventually, node, team
from support.model_server import Stream, call, delta, together


async def test_notes_reach_only_whom_they_are_for(client, model, home):
    go = threading.Event()
    notes = [call("message_teammate", agent_id=name, message="Use tabs.") for name in ("Third", "nobody")]
    flood = together(*(call("notify_operator", message=str(number)) for number in range(20)))
    model.on(
        "first",
        together(call("notify_operator", message="The build is red."), *notes),
        flood,
        Stream([go, delta("stop", content="Done.")]),
    )
    model.always("*", "Done.")
    agents = node("first", tools=[], profiles=["comms"]), node("second", agent_type="critic"), node("third")
    handle = await client.start(team(*agents, finishing_phase=2), "Go.")
    await eventually(lambda: len(model.requests) == 3)
    with pytest.raises(BadInput, match="Did you mean 'type:critic'"):
        await handle.steer("Be kind.", "type:critik")
    await handle.steer("Be kind.", "type:critic")
    go.set()
    ended = await Ended.of(handle)

    assert ended.is_clean and ended.errors == [False, False, True, *[True] * 20]
    assert [(e.agent_id, e.text) for e in ended.events("agent.notified")] == [("first", "The build is red.")]
    [second], [third] = model.of("second"), model.of("third")
    assert "Be kind." in second.task and "Use tabs." not in second.task
    assert "Your teammate first writes" in third.task and "operator" not in third.task
    assert [e.agent.agent_type for e in ended.events("subagent.started")] == ["individual", "critic", "individual"]
    assert "finishing_phase: only the engine sets it" in ended.events("session.notice")[0].text
    assert "! The build is red." in home.cli("watch", ended.id).stderr


def test_an_agents_type_follows_its_role_unless_it_has_its_own(library):
    def typed(name):
        return library.with_roles({"poet": library.roles["writer"].model_copy(update={"agent_type": name})})

    written = team({"id": "a", "role_id": "poet"}, {"id": "b", "role_id": "poet", "agent_type": "own"})
    saved = resolve_designer_save(sent := parse(written)[0].team, sent, typed("maker")).team
    assert [one.agent_type for one in saved.nodes] == ["maker", "own"]
    mark_origins(saved, typed("maker"))
    sync_roles(saved, typed("artist"))
    assert [one.agent_type for one in saved.nodes] == ["artist", "own"]


def test_a_template_cannot_pass_for_a_finishing_run_or_name_an_unknown_tier(library):
    assert load(team(finishing_phase=2), library).template.team.finishing_phase == 0
    with pytest.raises(BadInput, match=r"defaultTier.*'Scratch', 'Staging' or 'Production'"):
        load(team() | {"defaultTier": "Gold"}, library)
