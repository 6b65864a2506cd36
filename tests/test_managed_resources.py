"""The resources of the Managed Agents protocol, through the unmodified SDK."""

import pytest

from longshift.activities.agents import settle_agents
from longshift.activities.models.slots import Slots
from longshift.activities.tools.catalog import load_library
from longshift.composition.loading import load
from longshift.composition.managed.agents import Agent, Cast
from longshift.composition.managed.environments import CloudConfig
from longshift.composition.managed.template import template_for
from longshift.ontology.errors import BadInput
from longshift.settings import Settings
from support.managed import TOOLSET, refusal, sdk_of

ASK, ALLOW, OFF = {"type": "always_ask"}, {"type": "always_allow"}, {"type": "disabled"}
TRACKER = {"type": "url", "name": "Our tracker", "url": "https://tracker.example.org/mcp"}


@pytest.fixture(scope="module")
def sdk(api):
    return sdk_of(api)


def test_the_guard_and_unknown_routes_answer_in_the_protocols_format(api, sdk):
    def token(**wish):
        return api.post("/api/tokens", json=wish).json()["token"]

    reader, scoped = sdk_of(api, token(name="v1-r", readOnly=True)), sdk_of(api, token(name="v1-s", projects=["a"]))
    assert refusal(sdk_of(api, "wrong").agents.list).startswith("401 authentication_error")
    assert refusal(reader.environments.create, name="a") == "403 permission_error: This token is read-only."
    assert reader.environments.list().data == sdk.environments.list().data
    assert refusal(scoped.agents.list).startswith("403 permission_error")
    assert refusal(sdk.skills.list) == "404 not_found_error: GET /v1/skills is not supported by Longshift."
    assert refusal(sdk.agents.list, limit=0).startswith("400 invalid_request_error: limit")
    assert "workspace_id" in refusal(sdk.agents.list, workspace_id="wrkspc_1")
    assert api.post("/v1/agents", content=b"{").json()["error"]["type"] == "invalid_request_error"
    by_key = {"Authorization": "", "x-api-key": api.headers["Authorization"].split()[1]}
    assert api.get("/v1/agents", headers=by_key).status_code == 200


def test_an_agent_keeps_every_version_and_its_roster_pins_them(sdk, served_home):
    toolset = TOOLSET | {"configs": [{"name": "bash", "permission_policy": ASK}]}
    custom = {"type": "custom", "name": "weather", "description": "Today's.", "input_schema": {"type": "object"}}
    first = sdk.agents.create(
        name="Coder", model={"id": "m", "effort": "low"}, tools=[toolset, custom], metadata={"a": "1", "b": "2"}
    )
    assert (first.tools[0].configs[0].enabled, first.tools[0].default_config.permission_policy.type) == (
        True,
        "always_allow",
    )
    second = sdk.agents.update(first.id, version=1, system="Be brief.", model="n", metadata={"a": None})
    assert (second.version, second.metadata, second.model.effort.type) == (2, {"b": "2"}, "low")
    assert second.tools == first.tools and sdk.agents.update(first.id, system="Be brief.") == second
    assert refusal(sdk.agents.update, first.id, version=1, name="Late").startswith("409 conflict_error")

    roster = {"type": "coordinator", "agents": [first.id, {"type": "self"}]}
    lead = sdk.agents.create(name="Lead", model="m", multiagent=roster)
    sdk.agents.update(first.id, system=None, model="m", metadata={"a": "1"})
    lead = sdk.agents.update(lead.id, name="Chief")
    assert [(one.id, one.version) for one in lead.multiagent.agents] == [(first.id, 2), (lead.id, 2)]
    assert [one.version for one in sdk.agents.versions.list(first.id, limit=2)] == [3, 2, 1]
    assert sdk.agents.retrieve(first.id, version=1) == first
    assert "Be brief." in served_home.cli("agent", "show", f"{first.id}@2").stdout
    subagents = {"type": "enabled", "inline_agents": OFF, "predefined_agents": [first.id]}
    newer = {"type": "multiagent_20261001", "workflows": OFF, "subagents": subagents}
    assert sdk.agents.update(lead.id, multiagent=newer).multiagent.subagents.predefined_agents[0].version == 3

    for fields, cause in [
        ({"skills": [{"type": "anthropic", "skill_id": "xlsx"}]}, "skills[0]: is not supported"),
        ({"model": {"id": "m", "speed": "fast"}}, "model.speed: 'fast' is not supported"),
        ({"tools": [TOOLSET | {"default_config": {"permission_policy": {"type": "auto"}}}]}, "'auto' is not supported"),
        ({"tools": [TOOLSET | {"configs": [{"name": "web_fetch", "blocked_domains": ["a.org"]}]}]}, "blocked_domains"),
        ({"tools": [custom | {"name": "reply"}]}, "Rename the custom tool"),
        ({"mcp_servers": [TRACKER]}, "both in mcp_servers and"),
        ({"multiagent": newer | {"workflows": None}}, "workflows: is enabled by default"),
        ({"multiagent": roster | {"agents": [lead.id]}}, "one level deep"),
        ({"extra_body": {"sytem": "x"}}, "sytem: unknown key"),
    ]:
        assert cause in refusal(sdk.agents.create, **{"name": "a", "model": "m"} | fields)

    assert sdk.agents.archive(first.id).archived_at and "archived" in refusal(sdk.agents.update, first.id, name="b")
    since = {"created_at_gte": first.created_at, "limit": 1}
    assert [one.id for one in sdk.agents.list(**since)] == [lead.id]
    assert [one.id for one in sdk.agents.list(**since, include_archived=True)] == [lead.id, first.id]


def test_an_update_to_an_environment_keeps_what_it_leaves_out(sdk):
    made = sdk.environments.create(name="box", description="Ours.")
    assert (made.config.networking.type, made.config.packages.pip) == ("unrestricted", [])

    def network(**fields):
        return {"type": "cloud", "networking": {"type": "limited", **fields}}

    sdk.environments.update(made.id, config=network(allowed_hosts=["example.org"]))
    now = sdk.environments.update(made.id, config=network(allow_mcp_servers=True), description=None)
    assert (now.config.networking.allowed_hosts, now.description, now.name) == (["example.org"], None, "box")
    for config, cause in [
        ({"type": "self_hosted"}, "'self_hosted' is not supported"),
        ({"type": "cloud", "packages": {"pip": ["six"]}}, "need allow_package_managers"),
        (network(allow_package_managers=True), "package_hosts"),
        (network(allowed_hosts=["https://example.org"]), "is not a host"),
    ]:
        assert cause in refusal(sdk.environments.update, made.id, config=config)
    assert sdk.environments.retrieve(made.id) == now and now in list(sdk.environments.list())
    assert sdk.environments.archive(made.id).archived_at and sdk.environments.delete(made.id).id == made.id
    assert refusal(sdk.environments.retrieve, made.id).startswith("404 not_found_error")


def test_agents_and_an_environment_come_to_a_team(tmp_path):
    def agent(name, model, **more):
        stamps = {"created_at": 0, "updated_at": 0, "archived_at": None, "version": 1}
        return Agent.model_validate({"id": f"agent_{name}", "name": name, "model": model, **stamps, **more})

    settings = Settings(
        home=tmp_path,
        model="usual",
        mcp_servers={"tracker": {"url": TRACKER["url"]}},
        slots={
            name: {"base_url": "http://localhost:1/v1", "model": m}
            for name, m in [("big", "large"), ("default", "usual")]
        },
        package_hosts=["packages.example.org"],
        restricted_tools=["mcp__tracker__close"],
    )
    allowed = [{"name": name, "permission_policy": ALLOW} for name in ("find", "close")]
    served = {"type": "mcp_toolset", "mcp_server_name": "Our tracker", "configs": allowed}
    shell = TOOLSET | {"default_config": {"enabled": False}, "configs": [{"name": "bash", "enabled": True}]}
    lead = agent("The Lead", "claude-opus-5-5", tools=[served], mcp_servers=[TRACKER])
    cast = Cast(lead=lead, roster=[agent("The lead!", {"id": "big", "effort": "high"}, tools=[shell])])
    networking = {"type": "limited", "allow_package_managers": True, "allow_mcp_servers": True}
    config = {"type": "cloud", "networking": networking, "packages": {"pip": ["six>=1; echo"]}}

    library = load_library(settings)
    loaded = load(template_for(cast, CloudConfig.model_validate(config), settings), library)

    team = loaded.template.team
    chief, member = list(settle_agents(team, library, Slots(settings), settings).values())[:2]
    assert not loaded.warnings and (chief.id, member.id) == ("the-lead", "the-lead-2")
    assert (chief.model, member.slot, member.model, member.reasoning_effort) == ("usual", "big", "large", "high")
    assert "delegate" in chief.tools and member.tools == ["run_command", "reply"]
    assert "mcp__tracker__*" in chief.restricted and chief.unrestricted == ["mcp__tracker__find"]
    assert (team.network_policy, team.allowed_domains) == ("AllowlistOnly", ["packages.example.org"])
    assert team.container_init_commands[-1].endswith(" 'six>=1; echo'")
    with pytest.raises(BadInput, match="blocks the MCP server"):
        template_for(cast, CloudConfig.model_validate({"type": "cloud", "networking": {"type": "limited"}}), settings)
