"""A fallback for a model that is down."""

import pytest

from longshift.activities.models import fallback
from longshift.activities.models.slots import Slots
from longshift.ontology.errors import BadInput
from longshift.settings import Settings, Slot
from support.homes import Ended, node, team
from support.model_server import Fail, Stream, call, delta, in_turn

LIST = call("list_files")
LISTER = team(node(tools=["list_files"], max_turns=20), circuit_breaker={"infinite_loop_threshold": 20})


def test_a_model_is_down_after_a_while_and_asked_again_after_a_rest(monkeypatch):
    downtime, slot = fallback.Downtime(), Slot(fallback_model="b")

    def fails_at(now, took=0, retry_after=None):
        return downtime.failed(at(now), "a", now - took, retry_after)

    def at(now):
        monkeypatch.setattr(fallback, "monotonic", lambda: now)
        return slot

    assert [fails_at(now) for now in (0, 14, 15)] == [False, False, True]
    assert [downtime.is_down(at(now), "a") for now in (74, 75)] == [True, False]
    assert fails_at(80) and not downtime.is_down(slot.model_copy(update={"api_key": "other"}), "a")
    downtime.answered(slot, "a")
    assert not fails_at(90) and not fails_at(2000) and fails_at(2001, retry_after=300)
    assert fails_at(3000, took=600) and downtime.is_down(at(5999), "a")


def test_only_what_the_operator_names_stands_in(tmp_path):
    slots = {"default": Slot(model="hosted"), "gpu": Slot(model="own"), "early": Slot(fallback_slot="local")}
    slots = Slots(Settings(home=tmp_path, slots=slots | {"mirror": Slot(fallback_slot="gpu")}))
    assert slots.fallback("gpu", "own") is None and slots.fallback("mirror", "any") == ("gpu", "own")
    with pytest.raises(BadInput, match=r"fallback of slot 'early'.*No local model"):
        slots.fallback("early", "any")


async def test_the_fallback_works_with_its_own_key_and_price_until_the_model_is_back(own_home, model, model_server):
    spare = model_server.script()
    (own_home.path / "config.toml").write_text(
        f'[slots.main]\nbase_url = "{model.url}"\nmodel = "big"\napi_key = "main-key"\n'
        'fallback_slot = "spare"\nfallback_after_seconds = 0\nfallback_for_seconds = 600\n'
        f'[slots.spare]\nbase_url = "{spare.url}"\nmodel = "small"\napi_key = "spare-key"\n'
        "usd_per_million_output = 1e6\ncontext_window = 8000\n"
    )
    signed = delta(reasoning_details=[{"type": "reasoning.encrypted", "data": "signed"}])
    listing = delta("tool_calls", tool_calls=[{"index": 0, "function": {"name": "list_files", "arguments": "{}"}}])
    model.always("worker", in_turn(Stream([signed, listing]), Fail(503, "down"), "Done.", Fail(401, "no")))
    spare.always("worker", in_turn(LIST, LIST, Fail(503, "down too")))

    async with own_home.client(slots=Settings.load(own_home.path).slots) as client:
        start = {"template": LISTER, "message": "Go.", "overrides": {"preferredInstance": "main"}}
        ended = await Ended.of(await client.start(**start))
        usage = await (await client.store()).reports.usage_by_agent(ended.id)
        refused = await (await client.start(**start)).wait()

    assert ended.is_clean and refused.status == "Failed" and len(spare.requests) == 3
    assert [span.slot for span in ended.events("span.model_request_end")] == ["main", "spare", "spare", "main"]
    assert {share.model: share.cost_usd for share in usage} == {"big": 0, "small": 20}
    assert {(r.headers["Authorization"], r.body["model"]) for r in spare.requests} == {("Bearer spare-key", "small")}
    assert b"signed" in model.requests[2].raw and not any(b"signed" in request.raw for request in spare.requests)
    told = [notice.text for notice in ended.events("session.notice")]
    assert "503" in told[0] and "small on slot spare, stands in" in told[1] and "answers again" in told[-1]
    assert not ended.events("agent.thread_context_limited")
