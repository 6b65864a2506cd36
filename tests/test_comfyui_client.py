"""Graphs, and the client against the stand-in for ComfyUI."""

import asyncio
import json
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longshift.activities.media.comfyui import client
from longshift.activities.media.comfyui.client import ComfyUi as Client
from longshift.activities.media.comfyui.graph import SHIPPED, Graph
from longshift.activities.media.comfyui.replies import RenderFailed
from longshift.ontology.errors import BadInput
from longshift.settings import Settings
from support.comfyui_server import OUT_OF_MEMORY, ComfyUi, inputs_of
from support.homes import eventually

VALUES = {"prompt": "a fox", "negative_prompt": "text", "seed": 7, "width": 64, "height": 32}
SDXL = (SHIPPED / "sdxl.json").read_text()


@pytest.fixture
def comfy():
    with ComfyUi() as comfy:
        yield comfy


@pytest.fixture
async def server(comfy, tmp_path):
    settings = Settings(home=tmp_path, max_file_mb=1, services={"comfyui": {"url": comfy.url, "api_key": "key-1"}})
    async with Client.at(settings, "comfyui") as server:
        yield server


@pytest.fixture
def own(tmp_path):
    def save(text, name="sdxl.json", encoding="utf-8"):
        (folder := tmp_path / "library" / "comfyui").mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode(encoding))
        return Graph.named("sdxl", tmp_path)

    return save


def sdxl(**replaced):
    return Graph(SHIPPED / "sdxl.json").bound(VALUES, "longshift/a") | replaced


async def queued(server, nodes=None):
    job = str(uuid.uuid4())
    assert await server.submit(job, nodes or sdxl()) == ""
    return job


async def rendered(comfy, server, nodes=None, suffix=".png"):
    job = await queued(server, nodes)
    await eventually(lambda: job in comfy.history)
    return await server.download((await server.outcome(job)).saved((suffix,)))


@pytest.mark.parametrize("name", sorted(file.stem for file in SHIPPED.iterdir()))
async def test_each_shipped_graph_is_valid_and_takes_its_values(comfy, server, name):
    graph, values = Graph(SHIPPED / f"{name}.json"), VALUES | {"frames": 25}
    if name.endswith(("from-image", "2k")):
        values["source"] = await server.upload(b"pixels", ".png")
    assert await rendered(comfy, server, graph.bound(values, "longshift/a"), ".mp4" if "video" in name else ".png")
    sent = json.dumps(comfy.graphs[comfy.accepted[0]])
    assert '"a fox"' in sent and '"seed": 7' in sent and '"width": 64, "height": 32' in sent and "$" not in sent
    assert comfy.headers["Authorization"] == "Bearer key-1"


@given(st.text() | st.sampled_from(["$seed", "$negative_prompt", r"\1", "$model"]))
def test_a_prompt_stays_text(prompt):
    nodes = Graph(SHIPPED / "sdxl.json").bound(VALUES | {"prompt": prompt}, "a")
    assert nodes == Graph(SHIPPED / "sdxl.json").bound(VALUES, "a") | {"2": nodes["2"]}
    assert nodes["2"]["inputs"]["text"] == prompt


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_export_needs_only_its_prompt_marked(own, encoding):
    exported = json.loads(SDXL.replace("$prompt", "woodcut of $Prompt的, $5").replace("$negative_prompt", "blur"))
    exported["4"]["inputs"]["width"] = ["57:13", 0]
    exported["57:13"] = {"class_type": "ResolutionSelector", "inputs": {}, "_meta": {"title": "Size"}}
    graph = own("// Mine\n" + json.dumps(exported, indent=2).replace("\n", "\r\n"), "SDXL.JSON", encoding)
    nodes = graph.bound(VALUES | {"model": "tuned.safetensors"}, "a")
    assert [nodes[n]["inputs"]["text"] for n in "23"] == ["woodcut of a fox的, $5", "blur"]
    assert nodes["4"]["inputs"]["width"] == 64 and nodes["1"]["inputs"]["ckpt_name"] == "tuned.safetensors"
    assert not graph.takes("negative_prompt")


def test_a_marked_value_goes_nowhere_else(own):
    nodes = own(SDXL.replace('"steps": 25', '"steps": "$seed"')).bound(VALUES, "a")
    assert [inputs_of(nodes, "KSampler")[key] for key in ("steps", "seed")] == [7, 0]


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [
        ('{"last_node_id": 9, "nodes": [], "links": []}', "sdxl.json", r"UI format.*Export \(API\)"),
        (SDXL[:-5], "sdxl.json", r"sdxl.json:\d+:\d+: not JSON"),
        ("[" * 100_000, "sdxl.json", "nested too deeply"),
        ("[]", "sdxl.json", "is not a graph"),
        ('{"1": {"inputs": {}}}', "sdxl.json", "node 1 has no class_type"),
        (SDXL.replace("$prompt", "a cat"), "sdxl.json", "no place for the prompt"),
        (SDXL.replace('"seed": 0', '"seed": "$sead"'), "sdxl.json", r"\$sead stands for nothing.*seed"),
        (SDXL.replace('"seed": 0', '"seed": "$frames"'), "sdxl.json", r"uses \$frames"),
        (SDXL, "sdlx.json", "replaces no graph.*sdxl.json"),
    ],
    ids=range(9),
)
def test_a_bad_graph_is_refused_with_its_cause(own, text, name, cause):
    with pytest.raises(BadInput, match=cause):
        own(text, name).bound(VALUES, "a")


async def test_what_comfyui_refuses_is_named(comfy, server):
    async def faults(**nodes):
        return await server.submit(str(uuid.uuid4()), sdxl(**nodes))

    absent = {"class_type": "CheckpointLoaderSimple", "inputs": {"ckpt_name": "gone.safetensors"}}
    assert "model file gone.safetensors is not installed" in await faults(**{"1": absent})
    assert "no node Sparkle" in await faults(x={"class_type": "Sparkle", "inputs": {}})
    unlinked = {"class_type": "SaveImage", "inputs": {"filename_prefix": "a"}}
    assert await faults(**{"7": unlinked}) == "SaveImage 7: Required input is missing (images)"
    assert not comfy.accepted

    comfy.may_finish = lambda graph: False
    assert "SaveImage x" in await faults(x=unlinked)  # Its other output is sound, so it was queued.
    assert len(comfy.accepted) == 1 and not (comfy.running or comfy.pending)

    comfy.takes_ids = comfy.has_job_routes = False
    with pytest.raises(RenderFailed, match="too old"):
        await faults()
    assert not (comfy.running or comfy.pending)


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        (OUT_OF_MEMORY, "out of GPU memory in KSampler 5. Try a smaller size"),
        (("RuntimeError", "shapes\n" * 9000), "failed in KSampler 5: RuntimeError: shapes shapes.{,400}$"),
        (b"x" * (2**20 + 1), r"over 1 MB \(max_file_mb\)"),
    ],
    ids=range(3),
)
async def test_a_failed_job_says_why(comfy, server, ending, cause):
    comfy.endings.append(ending)
    with pytest.raises(RenderFailed, match=cause):
        await rendered(comfy, server)


async def test_a_preview_is_no_result(comfy, server):
    with pytest.raises(RenderFailed, match=r"saved no \.png"):
        await rendered(comfy, server, sdxl(**{"7": {"class_type": "PreviewImage", "inputs": {"images": ["6", 0]}}}))


@pytest.mark.parametrize("has_job_routes", [True, False])
async def test_cancelling_touches_no_other_job(comfy, server, has_job_routes):
    comfy.may_finish, comfy.has_job_routes = lambda graph: False, has_job_routes
    first, second, third = [await queued(server) for _ in range(3)]
    await eventually(lambda: comfy.running)
    await server.cancel(second)
    assert comfy.running[1] == first and [item[1] for item in comfy.pending] == [third]
    await server.cancel(first)
    await eventually(lambda: comfy.running)
    await server.cancel(first)
    assert comfy.interrupted == [first] and comfy.running[1] == third
    with pytest.raises(RenderFailed, match="interrupted"):
        (await server.outcome(first)).saved((".png",))


async def test_an_outage_is_waited_out_for_a_while(comfy, server, monkeypatch):
    monkeypatch.setattr(client, "POLL_SECONDS", 0.02)
    comfy.stop()
    asking = asyncio.create_task(server.queue())
    await asyncio.sleep(0.1)
    comfy.start()
    assert not (await asking).queue_pending

    comfy.stop()
    monkeypatch.setattr(client, "OUTAGE_SECONDS", 0.1)
    with pytest.raises(RenderFailed, match=r"has not answered.*services.comfyui.url"):
        await server.queue()
    comfy.start()
