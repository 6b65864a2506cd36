"""The resolver's rules, run overrides, and the library."""

import json
from dataclasses import replace

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from longshift.composition.library import Library, ModelChoice
from longshift.composition.overrides import apply_overrides
from longshift.composition.resolver import resolve, resolve_designer_save
from longshift.composition.schema import TeamConfig
from longshift.ontology.errors import BadInput
from longshift.ontology.runs import Overrides

READING = ["read_file", "list_files", "search_files"]


def written(*nodes, **more):
    return TeamConfig.model_validate({"topology": "sequential", "nodes": nodes, **more})


def resolved(library, **node):
    return resolve(written({"id": "a", **node}), library).team.nodes[0]


@pytest.fixture
def with_policy(library):
    choice = ModelChoice(model_id="big", instance="gpu", max_tokens=9000)
    return replace(library, model_policy=library.model_policy | {"writing": choice})


def test_a_role_fills_only_what_is_empty(library):
    node = resolved(library, role_id="writer", name="Mine", tools=["read_file"])
    assert (node.name, node.system_prompt) == ("Mine", library.roles["writer"].system_prompt)
    assert (node.tools, node.role_id) == (["read_file", "reply"], "writer")


@pytest.mark.parametrize(
    ("node", "placed"),
    [
        ({}, ("big", "gpu", 9000)),
        ({"preferred_instance": "gpu", "max_tokens": 5}, ("big", "gpu", 5)),
        ({"preferred_instance": "cpu"}, (None, "cpu", None)),
        ({"model_id": "mine"}, ("mine", None, None)),
    ],
)
def test_the_model_policy_places_a_role_unless_the_node_is_pinned(with_policy, node, placed):
    node = resolved(with_policy, role_id="writer", **node)
    assert (node.model_id, node.preferred_instance, node.max_tokens) == placed


def test_profiles_expand_less_exclusions_and_each_grant_has_a_reason(library):
    team = written(
        {"id": "a", "tools": ["list_files"], "profiles": ["qa"], "exclude_tools": ["list_files", "write_file"]}
    )
    resolution = resolve(team, library)
    assert resolution.team.nodes[0].tools == ["read_file", "search_files", "run_command", "reply"]
    assert [grant.reason for grant in resolution.grants] == ["profile qa"] * 3 + [
        "every worker ends its work with reply"
    ]


@pytest.mark.parametrize(
    ("node", "edits"),
    [
        ({"role_id": "tester"}, True),
        ({"role_id": "writer", "tools": ["write_file"]}, True),
        ({"role_id": "tester", "profiles": ["reporter"]}, False),
        ({"role_id": "tester", "exclude_tools": ["edit_file"]}, False),
        ({"role_id": "reviewer"}, False),
        ({"tools": ["write_file"]}, False),
    ],
)
def test_who_gets_edit_file(library, node, edits):
    assert ("edit_file" in resolved(library, **node).tools) == edits


@pytest.mark.parametrize(
    ("topology", "tools", "wired"),
    [
        ("hierarchical", [], ["delegate", "reply"]),
        ("sequential", ["create_plan"], ["create_plan", "delegate", "reply", "read_plan", "update_plan"]),
        ("roundtable", [], []),
    ],
)
def test_supervisors_are_wired_by_topology(library, topology, tools, wired):
    team = written({"id": "lead", "is_supervisor": True, "tools": tools}, {"id": "b"}, topology=topology)
    assert [node.tools for node in resolve(team, library).team.nodes] == [wired, ["reply"]]


def test_servers_are_derived_unless_declared(library):
    assert resolved(library, profiles=["coder"]).mcp_servers == ["workspace", "shell"]
    assert resolved(library, profiles=["coder"], mcp_servers=[]).mcp_servers == []


@pytest.mark.parametrize(
    ("recipe", "edges"),
    [
        ("sequential", ["ab", "bc"]),
        ("hierarchical", ["ba", "bc"]),
        ("roundtable", ["ab", "bc", "ca"]),
        ("dynamic-parallel", []),
    ],
)
def test_a_recipe_sets_topology_edges_and_breaker(library, recipe, edges):
    nodes = {"id": "a"}, {"id": "b", "is_supervisor": True}, {"id": "c"}
    team = resolve(written(*nodes, recipe=recipe), library).team
    assert (team.topology, [edge.source + edge.to for edge in team.edges]) == (recipe, edges)
    assert team.circuit_breaker == library.recipes[recipe].circuit_breaker

    own = written(*nodes, recipe=recipe, edges=[{"from": "c", "to": "a"}], circuit_breaker={"max_turns_per_agent": 2})
    kept = resolve(own, library).team
    assert (kept.edges, kept.circuit_breaker) == (own.edges, own.circuit_breaker)


def test_a_designer_save_does_not_undo_the_edit(with_policy):
    flagged = with_policy.roles["writer"].model_copy(update={"requires_evidence": True, "agent_type": "individual"})
    library = replace(with_policy, roles={"writer": flagged})
    saved = written(
        {"id": "old", "role_id": "writer", "profiles": ["writer"]},
        {"id": "listed", "role_id": "writer", "tools": ["write_file"]},
        {"id": "bare", "role_id": "writer"},
    )

    old, listed, bare = resolve_designer_save(saved, written({"id": "old"}), library).team.nodes

    assert (old.tools, old.model_id, old.requires_evidence, old.agent_type) == (["reply"], None, True, "individual")
    assert (listed.tools, listed.model_id) == (["write_file", "reply"], None)
    assert (bare.tools, bare.model_id) == ([*READING, "write_file", "edit_file", "reply"], "big")


@given(st.data())
def test_resolving_twice_changes_nothing(library, data):
    tools = st.lists(st.sampled_from(sorted(library.tool_groups)), max_size=4)
    node = st.fixed_dictionaries(
        {"tools": tools, "exclude_tools": tools, "is_supervisor": st.booleans()},
        optional={
            "role_id": st.sampled_from(sorted(library.roles)),
            "profiles": st.lists(st.sampled_from(sorted(library.profiles))),
        },
    )
    nodes = [{"id": f"n{n}", **drawn} for n, drawn in enumerate(data.draw(st.lists(node, min_size=1, max_size=3)))]
    once = resolve(written(*nodes, recipe=data.draw(st.sampled_from(sorted(library.recipes)))), library)
    assume(all(node.tools for node in once.team.nodes))  # An empty list asks for the role's tools again.
    assert resolve(once.team, library).team == once.team
    for before, after in zip(nodes, once.team.nodes, strict=True):
        assert set(after.tools) - set(before["tools"]) <= {g.tool for g in once.grants if g.node == after.id}


def test_overrides_reach_nodes_and_subagents():
    overrides = Overrides(
        model_id="m", preferred_instance="a", max_tokens=7, context_window=2048, reasoning_effort="low",
        subagent_instance="b", verifier_instance="c",
    )  # fmt: skip
    team = apply_overrides(written({"id": "a", "model_id": "own"}), overrides)
    [node], children = team.nodes, team.subagent_defaults
    assert (node.model_id, node.preferred_instance, node.max_tokens) == ("m", "a", 7)
    assert (children.model_id, children.preferred_instance, children.max_tokens, children.max_turns) == (
        "m",
        "b",
        7,
        15,
    )
    assert (team.config.context_window, team.config.reasoning_effort, team.verifier_instance) == (2048, "low", "c")
    assert team.verification is None


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("tool-profiles.json", {"tools": ["teleport"]}, "mine.tools: no tool 'teleport'"),
        ("roles.json", {"tools": ["teleport"], "profiles": []}, "mine.tools: no tool 'teleport'"),
        ("roles.json", {"profiles": ["coder"]}, "add run_command to cover profile 'coder'"),
        ("roles.json", {"model_slot": "poetry"}, "model-policy.json has no 'poetry'"),
    ],
)
def test_an_inconsistent_library_is_refused(library, tmp_path, file, change, message):
    entry = library.roles["writer"].model_dump() if file == "roles.json" else {}
    (tmp_path / file).write_text(json.dumps({"mine": entry | change}))
    with pytest.raises(BadInput, match=message):
        Library.load(library.tool_groups, tmp_path)
