"""Reading templates: the schema, the casing boundary and the messages."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic.alias_generators import to_camel, to_pascal, to_snake

from longshift.composition import jsonc
from longshift.composition.loading import load, parse, read_named, shipped_ids
from longshift.composition.schema import ProjectTemplate
from longshift.ontology.errors import BadInput
from support.homes import node, team

GOLDEN = Path(__file__).with_name("golden")
EVERY_FIELD = json.loads((GOLDEN / "every-field.json").read_text())

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.sampled_from(["//", "/*", "*/", ",]", '\\"', "a\\"]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=5), inner, max_size=4),
    max_leaves=12,
)


def dumped(template):
    return template.model_dump(mode="json")


@pytest.mark.parametrize("name", shipped_ids())
def test_a_shipped_template_resolves_to_its_golden_team(name, library):
    loaded = load(read_named(name), library)
    assert dumped(loaded.template) == json.loads((GOLDEN / f"{name}.json").read_text())
    assert not loaded.warnings and loaded.template.id == name
    again = load(dumped(loaded.template), library)
    assert again.template == loaded.template and not again.grants


def test_a_round_trip_keeps_every_field_and_unknown_keys_too():
    template, warnings = parse(EVERY_FIELD)
    assert dumped(template) == EVERY_FIELD and warnings == ["team.nodes[0].x_position: unknown key, ignored."]


def test_the_json_schema_describes_every_field():
    schema = ProjectTemplate.model_json_schema()
    jsonschema.validate(EVERY_FIELD, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"team": {"nodes": [{"max_turns": "many"}]}}, schema)
    declared = {key for block in [schema, *schema["$defs"].values()] for key in block["properties"]}
    assert declared <= set(re.findall(r'"(\w+)":', json.dumps(EVERY_FIELD)))


@given(st.randoms())
def test_keys_are_read_in_any_casing(random):
    def recased(value):
        if isinstance(value, list):
            return list(map(recased, value))
        if not isinstance(value, dict):
            return value
        style = random.choice([to_camel, to_pascal, to_snake, str.upper, lambda key: key.replace("_", "-")])
        free_form = ("exposed_ports", "environmentVariables", "fields")
        return {
            key if key == "x_position" else style(key): item if key in free_form else recased(item)
            for key, item in value.items()
        }

    assert dumped(parse(recased(EVERY_FIELD))[0]) == EVERY_FIELD


@given(json_values, st.sampled_from(["", ","]), st.sampled_from(["", '// a "note",\r\n', "/* ,] // */"]))
def test_comments_and_trailing_commas_change_nothing(value, comma, comment):
    def written(value):
        if not value or not isinstance(value, list | dict):
            return json.dumps(value)
        items = (
            map(written, value)
            if isinstance(value, list)
            else (f"{json.dumps(k)}:{written(v)}" for k, v in value.items())
        )
        opener, closer = "[]" if isinstance(value, list) else "{}"
        return f"{opener}{comment}{f',{comment}'.join(items)}{comma}{comment}{closer}"

    assert jsonc.loads(written(value)) == value


@given(
    json_values, st.sampled_from(sorted(EVERY_FIELD["team"])), st.sampled_from(sorted(EVERY_FIELD["team"]["nodes"][0]))
)
def test_any_value_anywhere_loads_or_is_refused_with_a_message(library, value, team_key, node_key):
    for written in (value, {"team": team()["team"] | {team_key: value}}, team(node() | {node_key: value})):
        try:
            assert load(written, library, source="t.json").template.team.nodes
        except BadInput as error:
            assert str(error).startswith("t.json: ")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_loads_as_windows_saves_it(tmp_path, encoding):
    (file := tmp_path / "t.json").write_text('// Mine\n{"name": "Café",\n}\n', encoding=encoding, newline="\r\n")
    assert read_named(file) == {"name": "Café"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'/* a\nb */ {"name": nope}', r"t\.json:2:15: not JSON"),
        (b'{"name": "a", "name": "b"}', "'name' is given twice"),
        (b'{"name": "caf\xe9"}', "Save it as UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
        (b" " * 1_000_001, "over the limit"),
    ],
    ids=range(5),
)
def test_an_unreadable_file_names_the_cause(tmp_path, content, message):
    (file := tmp_path / "t.json").write_bytes(content)
    with pytest.raises(BadInput, match=message):
        read_named(file)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (team(network_polcy="Isolated"), "team.network_polcy: unknown key. Did you mean 'network_policy'?"),
        (team(network_policy="Isolated", networkPolicy="Unrestricted"), "team.network_policy: 'network_policy' and"),
        (team() | {"networkPolicy": "Isolated"}, "networkPolicy: has no effect here. Move it to team.network_policy"),
        (team() | {"targetCollections": ["docs"]}, "has no effect here. Move it to team.target_collections"),
        (team(knowledge_folders=["docs"]), "team.knowledge_folders: has no effect here. Move it to the top level"),
        (team(network_policy="Closed"), "team.network_policy: Input should be 'Unrestricted'"),
        (team(node(tools=["Write_File"])), "team.nodes[0].tools[0]: no tool 'Write_File'. Did you"),
        (team(node(role_id="wrter")), "team.nodes[0].role_id: no role 'wrter'. Did you mean 'writer'?"),
        (team(node(owes=["../a"])), "team.nodes[0].required_output[0]: '../a' must be a path inside"),
        (team(node("a"), node("a")), "team.nodes[1].id: 'a' is taken"),
        (team(edges=[{"from": "worker", "to": "ghost"}]), "team.edges[0].to: no node 'ghost'"),
        (team(default_resources={"memory_limit": "lots"}), "team.default_resources.memory_limit: 'lots' is not a size"),
        (team(allowed_domains=["a.org"]), "team.allowed_domains: has no effect under Unrestricted"),
        (team(allowed_domains=["https://a.org"]), "team.allowed_domains[0]: 'https://a.org' is not a host"),
        (team(default_resources={"memory_limit": 512}), "memory_limit: '512' is less than 6m"),
        (team(exposed_ports={"80": 80}), "must be a port from 1024"),
        (team(mounted_paths=[{"hostPath": "/a", "containerPath": "/etc/a"}]), "is the sandbox's own"),
        (team(shared_workspace={"readOnlyAgents": ["workr"]}), "readOnlyAgents: no node 'workr'. Did you mean"),
        (team(node(container_settings={"network": {"networkMode": "host"}})), "networkMode: Input should be"),
        (team(node(container_settings={"isolateNetwork": True})), "isolateNetwork: has no effect here"),
        (team(image_model="x"), "team.image_model: Input should be 'qwen' or 'z-image'"),
        (team(knowledge_packs=["pyton"]), "team.knowledge_packs[0]: no pack 'pyton'. Did you mean"),
        (team() | {"knowledgeFolders": ["../up"]}, "knowledgeFolders[0]: must be a folder inside the workspace"),
        (team(network_policy="allowlist_only"), "team.allowed_domains: is empty"),
        (team(name="\ud83d"), "not valid Unicode"),
        (team(node("a"), node("b"), topology="hierarchical"), "team.nodes: a hierarchical team needs a node with"),
        (team(node("a"), node("b", tools=["create_plan"])), "team.nodes[1].tools: only a supervisor"),
        (team(topology="hierarchical", plan_steps=[{"agent_id": "x"}]), "team.plan_steps[0].agent_id: no node 'x'"),
        (team(decisions=[{"question": "?", "primitive": "choice"}]), "team.decisions[0]: a `choice` needs"),
        (team() | {"directories": ["../up"]}, "directories[0]: '../up/' must be a path inside"),
        ({}, "team.nodes: is empty"),
    ],
)
def test_a_mistake_is_refused_with_its_path_and_fix(library, written, message):
    with pytest.raises(BadInput) as refusal:
        load(written, library, source="t.json")
    assert str(refusal.value).startswith("t.json: ") and message in str(refusal.value)


def test_retired_and_unknown_keys_only_warn(library):
    written = team(circuit_breaker={"max_turns_per_step": 3}, owner="me", tool_requests="deny", knowledge_packs=[])
    assert load(written, library).warnings == [
        "template: team.circuit_breaker.max_turns_per_step: is retired and limits nothing. Remove it.",
        "template: team.owner: unknown key, ignored.",
    ]
