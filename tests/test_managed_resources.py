"""The resources of the Managed Agents protocol, through the unmodified SDK."""

import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st

from longshift.activities.agents import settle_agents
from longshift.activities.models.slots import Slots
from longshift.activities.tools.catalog import load_library
from longshift.composition.loading import load
from longshift.composition.managed.agents import Agent, Cast
from longshift.composition.managed.environments import CloudConfig
from longshift.composition.managed.template import template_for
from longshift.ontology.credentials import ANY_HEADER, SECRET, Credential, headers_for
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
    assert refusal(sdk.agents.list, created_at_gte="0001-01-01T00:00:00+23:00").startswith("400")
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


def test_a_vault_never_gives_a_secret_back(sdk, served_home):
    vault, credentials = sdk.vaults.create(display_name="Ours", metadata={"a": "1"}), sdk.vaults.credentials
    bearer = {"type": "static_bearer", "mcp_server_url": TRACKER["url"], "token": "planted-secret-1"}
    variable = {"type": "environment_variable", "secret_name": "KEY", "secret_value": "planted-secret-2"}
    variable["networking"] = {"type": "limited", "allowed_hosts": ["api.example.org"]}
    oauth = {"type": "mcp_oauth", "mcp_server_url": "https://example.org", "access_token": "planted-secret-3"}
    first, second, third = (credentials.create(vault.id, auth=auth) for auth in (bearer, variable, oauth))
    moved = {"type": "environment_variable", "networking": {"type": "limited", "allowed_hosts": ["*.example.org"]}}

    said = [
        credentials.update(first.id, vault_id=vault.id, auth={"type": "static_bearer", "token": "planted-secret-4"}),
        credentials.update(second.id, vault_id=vault.id, auth=moved, display_name="Key"),
        sdk.vaults.update(vault.id, metadata={"a": None}),
        list(credentials.list(vault.id, limit=2)),
        served_home.json("vault", "list"),
    ]
    assert [one.id for one in said[3]] == [third.id, second.id, first.id] and said[2].metadata == {}
    assert said[3][1] == said[1] and ["*.example.org"] in [entry["hosts"] for entry in said[4]]
    for auth, cause in [
        (bearer, "409 conflict_error"),
        (variable | {"secret_name": "B", "secret_value": "short"}, "8 to 8192"),
        (variable | {"secret_name": "B", "secret_value": None}, "auth.secret_value: Field required"),
        (variable | {"networking": {"type": "unrestricted"}}, "'unrestricted' is not supported"),
        (variable | {"injection_location": {"body": True}}, "injection_location: is not supported"),
        (oauth | {"refresh": {"refresh_token": "planted-secret-5"}}, "refresh: is not supported"),
    ]:
        said.append(refusal(credentials.create, vault.id, auth=auth))
        assert cause in said[-1]
    assert "auth.type: cannot be changed" in refusal(credentials.update, first.id, vault_id=vault.id, auth=moved)
    assert "planted" not in repr(said)

    assert credentials.archive(first.id, vault_id=vault.id).archived_at and credentials.create(vault.id, auth=bearer)
    assert credentials.delete(third.id, vault_id=vault.id).vault_credential_id == third.id
    assert sdk.vaults.archive(vault.id).archived_at and not credentials.list(vault.id).data
    assert vault.id not in [entry["vault"] for entry in served_home.json("vault", "list")]
    sdk.vaults.delete(vault.id)
    assert refusal(credentials.retrieve, second.id, vault_id=vault.id).startswith("404")


def test_a_memory_store_keeps_documents_and_their_versions(sdk, served_home):
    store, other = (sdk.memory_stores.create(name=name) for name in ("Notes", "Other"))
    memories, versions, here = (
        sdk.memory_stores.memories,
        sdk.memory_stores.memory_versions,
        {"memory_store_id": store.id},
    )
    first = memories.create(store.id, path="/a/key.md", content=" hunter2 é\n")
    for path in ("/a/b/c.md", "/a/b/d.md", "/ab.md"):
        memories.create(store.id, path=path, content="x" * 102_400)

    assert (first.content, first.content_size_bytes) == (None, 12)
    assert memories.retrieve(first.id, **here).content == " hunter2 é\n"
    assert [one.path for one in memories.list(store.id, path_prefix="/a/", depth=1, limit=1)] == ["/a/b/", "/a/key.md"]
    assert refusal(memories.retrieve, first.id, memory_store_id=other.id).startswith("404")
    for path, content, cause in [
        *((path, "", "409 memory_path_conflict_error") for path in ("/ab.md", "/a", "/ab.md/c")),
        *((path, "", "400 invalid_request_error: path") for path in ("a", "/", "/a/../b", "/a\n", "/e\u0301")),
        ("/big", "x" * 102_401, "400 invalid_request_error: content"),
    ]:
        assert refusal(memories.create, store.id, path=path, content=content).startswith(cause)

    unchanged = {"precondition": {"type": "content_sha256", "content_sha256": first.content_sha256}}
    second = memories.update(first.id, **here, **unchanged, path="/key.md", content="hunter3")
    assert "memory_precondition_failed_error" in refusal(memories.update, first.id, **here, **unchanged, content="")
    assert "current version" in refusal(versions.redact, second.memory_version_id, **here)
    assert "hunter3" in served_home.cli("memory", "list", "hunter", "--project", store.id).stdout
    memories.delete(first.id, **here, expected_content_sha256=second.content_sha256)
    history = list(versions.list(store.id, memory_id=first.id, view="full", api_key_id="owner", limit=2))
    assert [(one.operation, one.content) for one in history[:2]] == [("deleted", None), ("modified", "hunter3")]
    assert [versions.redact(one.id, **here).path for one in history[1:]] == [None, None]
    assert "hunter" not in served_home.cli("memory", "show", first.id.removeprefix("mem_")).stdout
    assert len(versions.list(store.id, operation="created", created_at_gte=first.created_at).data) == 4

    assert sdk.memory_stores.update(store.id, description="Ours.").name == "Notes"
    sdk.memory_stores.archive(store.id)
    assert "archived" in refusal(memories.create, store.id, path="/late", content="")
    for one in (store, other):
        sdk.memory_stores.delete(one.id)
    assert served_home.json("memory", "list", "--project", store.id, "--show", "all") == []


@examples(derandomize=True, max_examples=50)
@given(st.text(), st.text())
def test_a_secret_replaces_only_its_own_placeholder_and_only_for_its_hosts(before, after):
    key, longer = (Credential(("a.org",), ANY_HEADER, SECRET, name, f"secret-{name}") for name in ("KEY", "KEY_2"))
    for_mcp = Credential((), "Authorization", SECRET, None, "secret-3", mcp_url="https://a.org/mcp")
    sent, held = {"x-key": f"{before}{longer.placeholder}{after}", "accept": "*/*"}, [key, longer, for_mcp]

    assert headers_for(held, "https", "a.org", None, sent) == {"x-key": f"{before}secret-KEY_2{after}"}
    assert headers_for(held, "https", "b.org", None, sent) == headers_for(held, "http", "a.org", None, sent) == {}
