"""Teams that render with ComfyUI, on a real stack."""

import asyncio
import json

import pytest
from PIL import Image

from support.comfyui_server import MP4, OUT_OF_MEMORY, ComfyUi, inputs_of
from support.homes import Ended, Home, eventually, node, results_of, team
from support.model_server import call, together, write

TOOLS = ["comfyui_image", "comfyui_restyle", "comfyui_video", "write_file"]


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    """A home whose services are all one stand-in."""
    with ComfyUi() as comfy:
        home = Home(tmp_path_factory.mktemp("images"))
        services = (f'[services.comfyui{name}]\nurl = "{comfy.url}"\n' for name in ("", "-qwen", "-zimage", "-video"))
        (home.path / "config.toml").write_text("image_finishing = true\n" + "".join(services))
        home.cli("up")
        yield home, comfy
        home.cli("down")


@pytest.fixture
def comfy(studio):
    comfy = studio[1]
    comfy.accepted, comfy.interrupted, comfy.may_finish = [], [], lambda graph: True
    return comfy


@pytest.fixture
async def start(studio, model, workspace):
    async with studio[0].using(model).client() as client:

        async def start(owes=None, **more):
            return await client.start(team(node(tools=TOOLS, owes=owes), **more), "Draw.", workspace=workspace)

        yield start


def image(path="fox.png", **more):
    return call("comfyui_image", path=path, **{"prompt": "a fox", "width": 256, "height": 256} | more)


def size_of(path):
    with Image.open(path) as opened:
        return opened.size


def seeds(comfy):
    return [inputs_of(comfy.graphs[job], "KSampler")["seed"] for job in comfy.accepted]


def notices(ended):
    return " ".join(event.text for event in ended.events("session.notice"))


async def test_a_team_without_its_service_fails_before_any_model_call(run, model):
    ended = await run(team({"id": "artist", "role_id": "illustrator"}, image_model="Z-Image"))
    assert ended.status == "Failed" and "Add [services.comfyui-zimage] with url" in ended.error and not model.requests


async def test_renders_are_file_changes_and_failures_are_told(start, comfy, model, workspace):
    comfy.drops_next_receipt = True
    comfy.endings.extend([None, None, None, OUT_OF_MEMORY, b"<html>"])
    made = together(
        image("images/fox.png", width=500, seed=5, negative_prompt="text"),
        call("comfyui_restyle", path="images/night.JPG", source="images/fox.png", prompt="at night", strength=0.4),
        call("comfyui_video", path="fox.mp4", source="images/fox.png", prompt="it runs", seconds=2),
    )
    refused = together(
        *map(image, ["../out.png", ".git/a.png", "a.txt", "huge.png", "broken.png"]),
        call("comfyui_restyle", path="a.png", source="fox.mp4", prompt="a"),
    )
    model.on("worker", made, refused, "Done.")
    ended = await Ended.of(await start(["images/ >= 2", "fox.mp4"], image_model="z-image"))

    assert ended.is_clean and ended.errors == [False] * 3 + [True] * 6 and len(comfy.accepted) == 5
    assert ended.results[0] == "Saved images/fox.png (512 x 256, seed 5). This model takes no negative_prompt."
    causes = ["outside the workspace", "read-only", "ends in .png", "out of GPU memory", "damaged", "not a PNG"]
    assert all(cause in result for cause, result in zip(causes, ended.results[3:], strict=True))
    assert "huge.png was not rendered. ComfyUI ran out of GPU memory" in notices(ended)
    assert [file.path for file in ended.events("artifact.written")] == ["images/fox.png", "images/night.JPG", "fox.mp4"]
    assert sorted(file.name for file in workspace.rglob("*")) == ["fox.mp4", "fox.png", "images", "night.JPG"]
    fox, night = ((workspace / "images" / name).read_bytes() for name in ("fox.png", "night.JPG"))
    assert b"KSampler" not in fox and night.startswith(b"\xff\xd8") and (workspace / "fox.mp4").read_bytes() == MP4

    restyle, video = (comfy.graphs[job] for job in comfy.accepted[1:3])
    assert comfy.uploads[inputs_of(restyle, "LoadImage")["image"]] == fox
    assert inputs_of(restyle, "KSampler")["denoise"] == 0.4 and size_of(workspace / "images/night.JPG") == (1440, 736)
    assert inputs_of(video, "Wan22ImageToVideoLatent")["length"] == 49
    services = [job.service for job in ended.events("media.render_queued")]
    assert services[:3] == ["comfyui-zimage", "comfyui-zimage", "comfyui-video"]


async def test_a_render_outlives_its_worker_and_then_comfyui(studio, start, comfy, model, workspace):
    comfy.may_finish = lambda graph: False
    model.on("worker", image("a.png"), image("b.png"), "Done.")
    handle = await start(["a.png", "b.png"])
    await eventually(lambda: comfy.running)
    studio[0].kill("worker")
    studio[0].cli("up")
    first = comfy.running[2]
    comfy.may_finish = lambda graph: graph is first
    await eventually(lambda: len(model.requests) == 2 and comfy.running)
    assert len(comfy.accepted) == 2

    comfy.stop()
    comfy.may_finish = lambda graph: True
    comfy.start()
    ended = await Ended.of(handle)
    assert ended.is_clean and len({*comfy.accepted}) == 3 and seeds(comfy)[0] != seeds(comfy)[1] == seeds(comfy)[2]
    assert notices(ended).count("lost the job") == 1 and size_of(workspace / "b.png") == (256, 256)


async def test_a_job_that_keeps_crashing_comfyui_is_given_up(start, comfy, model):
    comfy.endings.extend(["crash"] * 3)
    model.on("worker", image(), "It failed.")
    await (await start()).wait()
    assert len(comfy.accepted) == 3 and "lost the job 3 times" in results_of(model)[0]


async def test_whatever_stops_a_call_stops_its_job(start, comfy, model):
    comfy.may_finish = lambda graph: False
    model.on("worker", image("a.png"), image("b.png"))
    handle = await start()
    await eventually(lambda: comfy.running)
    await handle.interrupt("Draw another.")
    await eventually(lambda: len(comfy.accepted) == 2 and comfy.running)
    await handle.cancel()
    assert (await handle.wait()).status == "Cancelled" and comfy.interrupted == comfy.accepted

    model.on("worker", image("c.png"))
    ended = await Ended.of(await start(step_rounds=1, circuit_breaker={"step_timeout_seconds": 4}))
    assert "used up the step's time" in ended.results[0]
    assert comfy.interrupted == comfy.accepted and len(comfy.accepted) == 3


async def test_finishing_adds_larger_copies_and_harms_nothing(start, comfy, model, workspace):
    comfy.endings.extend([None] * 5 + [OUT_OF_MEMORY])
    made = [image("a.png", prompt="first"), image("a.png", width=512, seed=3), image("gone.png"), image("b.png")]
    model.on("worker", together(*made, write("gone.png")), "Done.")
    ended = await Ended.of(handle := await start(["a.png"], image_model="qwen"))

    assert ended.is_clean and [file.name for file in (workspace / "2k").iterdir()] == ["a.png"]
    assert [size_of(workspace / path) for path in ("a.png", "2k/a.png")] == [(512, 256), (2048, 1024)]
    larger = comfy.graphs[comfy.accepted[4]]
    assert seeds(comfy)[4] == 3 and inputs_of(larger, "TextEncodeQwenImage21")["prompt"] == "a fox"
    assert "The 2K re-render stopped at b.png" in notices(ended) and "2k/a.png" in await handle.diff()
    assert "2k/a.png" in [version.path for version in await handle.artifacts()]

    comfy.may_finish = lambda graph: "LoadImage" not in json.dumps(graph)
    model.on("worker", together(image("c.png"), image("d.png")), "Done.")
    handle = await start(image_model="qwen")
    await eventually(lambda: len(comfy.accepted) == 9 and comfy.running)
    await handle.cancel()
    await handle.wait()
    await asyncio.sleep(1)
    assert comfy.interrupted == comfy.accepted[8:] and not comfy.running and (workspace / "d.png").exists()
