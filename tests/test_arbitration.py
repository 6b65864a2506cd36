"""The arbiter's rule, against a host that does its jobs in any order, and what the settings make of units."""

import itertools
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longshift.activities.agents import settle_agents
from longshift.activities.arbiter.registry import catalog_of, needs_of_team
from longshift.activities.models.slots import Slots
from longshift.composition.gpu_services import services_of
from longshift.composition.loading import load
from longshift.composition.resolver import resolve_designer_save
from longshift.ontology.arbitration import MOST_PASSES, Board
from longshift.ontology.errors import BadInput
from longshift.ontology.leases import Ask, Catalog, Fall, Footprint, Report
from longshift.settings import Settings, Slot
from support.homes import node, team


class Host:
    def __init__(self, catalog):
        self.board, self.now = Board(host="h", catalog=catalog), datetime(2030, 1, 1, tzinfo=UTC)
        self._numbers, self.served = itertools.count(), set()

    def ask(self, units):
        holder = f"run{next(self._numbers)}"
        self.board.ask(Ask(holder=holder, execution="", ticket=holder, units=sorted(units)), self.now)
        self.settle()
        return holder

    def leave(self, holder):
        self.board.ask(Ask(holder=holder, execution="", ticket=None, units=[]), self.now)
        self.settle()

    def that_are(self, state):
        return [holder for holder, claim in self.board.claims.items() if self.board.news_for(claim).state == state]

    def jobs(self):
        return [
            name for name, one in self.board.residents.items() if one.phase == "starting" or self.board.may_stop(name)
        ]

    def do(self, name):
        self.board.started(name) if self.board.residents[name].phase == "starting" else self.board.stopped(name)
        self.settle()

    def do_all(self):
        while jobs := self.jobs():
            self.do(jobs[0])

    def settle(self):
        board = self.board
        board.settle(self.now)
        self.served |= {*self.that_are("granted"), *self.that_are("refused")}
        for gpu, size in board.catalog.gpus.items():
            assert sum(one.footprint.mb for one in board.residents.values() if one.footprint.gpu == gpu) <= size
        for one in board.residents.values():
            assert not one.footprint.within or one.footprint.within in board.residents


@st.composite
def catalogs(draw):
    units = {
        name: Footprint(
            gpu=draw(st.sampled_from("xy")),
            mb=draw(st.integers(0, 10)),
            keep_seconds=draw(st.sampled_from([0, 0, 60])),
            within="a" if name in "bc" else None,
        )
        for name in "abcdef"
    }
    return Catalog(gpus={"x": 12, "y": 10}, units=units)


needs = st.sets(st.sampled_from("abcdef"), min_size=1, max_size=3)
moves = st.tuples(
    st.sampled_from(["ask", "ask", "job", "job", "job", "leave", "fail", "die", "wait"]), needs, st.integers(0, 99)
)


@given(catalogs(), st.lists(moves, min_size=15, max_size=60))
def test_whatever_happens_the_budget_holds_all_are_served_and_nothing_is_left(catalog, moves):
    host = Host(catalog)
    board = host.board
    for move, units, pick in moves:
        residents, jobs, claims = [*board.residents], host.jobs(), [*board.claims]
        if move == "ask":
            host.ask(units)
        elif move == "job" and jobs:
            host.do(jobs[pick % len(jobs)])
        elif move == "leave" and claims:
            host.leave(claims[pick % len(claims)])
        elif move == "fail" and residents:
            board.failed_to_start(residents[pick % len(residents)], "no")
        elif move == "die" and residents:
            name = residents[pick % len(residents)]
            board.hear(Report(falls=[Fall(unit=name, life=board.residents[name].life, why="oops")]), host.now)
        elif move == "wait":
            host.now += timedelta(seconds=pick)
        host.settle()
        assert Board.model_validate_json(board.model_dump_json()) == board

    while board.claims:  # With the clock stopped: no claim may have to outwait a unit that is only being kept.
        host.do_all()
        host.leave((host.that_are("granted") + host.that_are("refused"))[0])
    host.now += timedelta(seconds=60)
    host.settle()
    host.do_all()
    assert not board.residents


@given(catalogs(), needs, st.lists(needs, min_size=1, max_size=4))
def test_no_stream_of_later_claims_keeps_one_waiting(catalog, large, stream):
    """Each holder leaves only after more have come, so the GPU never empties by itself."""
    host, coming = Host(catalog), itertools.cycle(stream)
    ahead = [host.ask(next(coming)) for _ in range(3)]
    waiter = host.ask(large)
    for _ in range(len(ahead) + 4 * MOST_PASSES + 1):
        host.ask(next(coming)), host.ask(next(coming))
        host.do_all()
        if waiter in host.served:
            return
        holding_up = [one for one in host.that_are("granted") if one in ahead or _competes(host.board, one, waiter)]
        host.leave((holding_up or host.that_are("granted"))[0])
    pytest.fail("It starved.")


def _competes(board, holder, waiter):
    own, wanted = ({*board.claims[name].units} for name in (holder, waiter))
    gpus = [
        {board.catalog.units[u].gpu for u in units if board.catalog.units[u].mb} for units in (own - wanted, wanted)
    ]
    return gpus[0] & gpus[1]


def test_small_claims_fill_a_gap_only_so_often():
    host = Host(Catalog(gpus={"x": 10}, units={"small": Footprint(gpu="x", mb=2), "large": Footprint(gpu="x", mb=9)}))
    first, large, *later = [host.ask([name]) for name in ["small", "large", *["small"] * 10]]
    host.do_all()
    assert host.that_are("granted") == [first, *later[:MOST_PASSES]]

    for holder in host.that_are("granted"):
        host.leave(holder)
    assert {name: one.phase for name, one in host.board.residents.items()} == {"small": "stopping"}
    host.do_all()
    assert host.that_are("granted") == [large]


def test_new_settings_restart_what_changed_and_refuse_what_no_longer_fits():
    units = {"a": Footprint(gpu="x", mb=4), "b": Footprint(gpu="x", mb=4), "c": Footprint(gpu="x", mb=1)}
    host = Host(Catalog(gpus={"x": 10}, units=units))
    a, b, c = (host.ask(name) for name in "abc")
    host.do_all()

    changed = Catalog(gpus={"x": 10}, units={"a": units["a"], "b": Footprint(gpu="x", mb=8)})
    host.board.hear(Report(catalog=changed, present=[*"abc"]), host.now)
    host.settle()
    host.do_all()

    assert [host.that_are(state) for state in ("granted", "waiting", "refused")] == [[a], [b], [c]]
    assert [*host.board.residents] == ["a"]


def test_services_follow_the_tools():
    tools = ["read_file", "comfyui_image", "comfyui_video", "tts_render", "tts_design_voice"]
    assert services_of(tools, None) == ["comfyui", "comfyui-video", "qwen-tts", "qwen-tts-design"]
    assert [services_of(tools[:2], model) for model in ("qwen", "z-image")] == [["comfyui-qwen"], ["comfyui-zimage"]]


def test_a_derived_list_follows_an_edit_in_the_designer(library):
    saved = load(team(node(tools=["comfyui_image"]), image_model="qwen"), library).template.team
    edited = saved.model_copy(deep=True, update={"image_model": "z-image"})
    assert saved.gpu_services == ["comfyui-qwen"]
    assert resolve_designer_save(edited, saved, library).team.gpu_services == ["comfyui-zimage"]


@pytest.mark.parametrize("declared", [[], ["mine"]])
def test_a_declared_list_stands(library, declared):
    resolved = load(team(gpu_services=declared), library).template.team
    assert resolve_designer_save(resolved, resolved, library).team.gpu_services == declared


CONFIG = """
[gpus.main]
vram_gb = 24
[services.comfyui]
url = "http://localhost:8188"
vram_gb = 10
command = "comfy"
[services.qwen-tts]
url = "http://localhost:8880"
[services.far]
url = "http://far:1"
host = "other"
vram_gb = 20
command = "far"
[slots.default]
base_url = "http://localhost:8080/v1"
model = "small"
vram_gb = 4
command = "llama-server"
[slots.many]
base_url = "http://localhost:11434/v1"
model = "big"
[slots.many.models.big]
vram_gb = 12
start = "load"
stop = "unload"
health = "loaded"
"""


def settings_from(home, text):
    (home / "config.toml").write_bytes(text.encode())
    return Settings.load(home)


def test_a_run_needs_its_models_its_pinned_subagents_and_its_managed_services(tmp_path, library):
    settings = settings_from(tmp_path, "\ufeff" + CONFIG.replace("\n", "\r\n"))
    me = settings.host_id

    def need(own_slot=None, **fields):
        slots, loaded = Slots(settings, own_slot), load(team(node(tools=["spawn_subagents"]), **fields), library)
        agents = settle_agents(loaded.template.team, library, slots, settings)
        return needs_of_team(settings, slots, loaded.template.team, agents)[0]

    assert [*catalog_of(settings).units] == ["comfyui", "slot:default", "model:many/big"]
    assert need(gpu_services=["comfyui", "qwen-tts", "far"]) == {me: ["comfyui", "slot:default"], "other": ["far"]}
    assert need(subagent_defaults={"preferred_instance": "many"}) == {me: ["model:many/big", "slot:default"]}
    assert need(Slot(base_url="http://hosted/v1", model="m")) is None
    with pytest.raises(BadInput, match=r"never fit: it needs 26 GB .* main has 24 GB"):
        need(subagent_defaults={"preferred_instance": "many"}, gpu_services=["comfyui"])
    with pytest.raises(BadInput, match="no budget for the model 'bug'"):
        need(subagent_defaults={"preferred_instance": "many", "model_id": "bug"})


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("vram_gb = 10", "", "services.comfyui: command means something only with vram_gb"),
        ('command = "comfy"', 'start = "comfy"', "or start and stop"),
        ('command = "comfy"', 'command = " "', "services.comfyui.command: is empty"),
        ("vram_gb = 10", 'vram_gb = 10\ngpu = "mian"', "Did you mean 'main'"),
        ("vram_gb = 10", "vram_gb = nan", "finite"),
        ("[gpus.main]\nvram_gb = 24", "", "there is no GPU"),
        ('health = "loaded"', "", "a model needs vram_gb, and a health check"),
    ],
)
def test_a_mistake_in_a_unit_is_named(tmp_path, old, new, said):
    with pytest.raises(BadInput, match=said):
        settings_from(tmp_path, CONFIG.replace(old, new))
