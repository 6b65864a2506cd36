"""The game kit: how it gets into a workspace, and that it plays in Chromium."""

import re
import threading

import pytest

from longshift.composition.game_kit import kit_files
from longshift.composition.loading import load
from longshift.ontology.errors import BadInput
from support.browser import chromium
from support.homes import node, results_of, team, until
from support.model_server import Stream, call, delta, together, write


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def opened(browser, address, **options):
    """A page, and all that goes wrong in it. Chance is seeded."""
    page, faults = browser.new_page(**{"viewport": {"width": 400, "height": 400}} | options), []
    page.add_init_script("let seed = 1; Math.random = () => (seed = seed * 48271 % 2147483647) / 2147483647")
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.goto(address)
    return page, faults


def steer_until_scoring(page, target):
    """From here on only `game.advance` moves time, so a slow machine plays as well as any."""
    page.evaluate("new Promise((stopped) => { requestAnimationFrame = stopped })")
    page.evaluate("game.go('play')")
    for _ in range(200):
        score, across, down = page.evaluate(f"[play.score, {target}.x - play.player.x, {target}.y - play.player.y]")
        if score:
            return
        keys = ["ArrowRight" if across > 0 else "KeyA", "ArrowDown" if down > 0 else "KeyW"]
        for key in keys:
            page.keyboard.down(key)
        page.evaluate("game.advance(0.08)")
        for key in keys:
            page.keyboard.up(key)
    pytest.fail("never scored")


def end_and_restart(page):
    page.evaluate("game.advance(61)")
    assert page.evaluate("game.current") == "over" and page.evaluate("game.best()") > 0
    page.evaluate("game.advance(1)")
    page.keyboard.press("Enter")
    assert page.evaluate("game.advance(1 / 60), [game.current, play.score]") == ["play", 0]


def test_the_template_makes_a_game_that_plays(home, model, workspace, browser):
    """The developer writes the README's own game, at first with a slip that only a browser finds."""
    html, script = re.findall(r"```\w+\n(.*?)```", kit_files()["README.md"].decode(), re.DOTALL)
    files = together(
        write("site/index.html", html),
        write("site/game.js", script.replace('game.go("play"); //', 'game.go("ply"); //')),
    )
    visited = threading.Event()
    looking = Stream(
        [
            delta(tool_calls=[{"index": 0, "id": "a", "function": {"name": "list_files", "arguments": "{}"}}]),
            visited,
            delta("tool_calls"),
        ]
    )
    fix = call("edit_file", path="site/game.js", old_text='"ply"', new_text='"play"')
    model.on("designer", write("design.md"), "Designed.")
    model.on("developer", files, call("preview", path="site"), looking, fix, "Built.")

    run = home.json("run", "browser-game", "Catch.", "--workspace", workspace, "--detach")
    try:
        until(lambda: len(model.of("developer")) == 3)
        page, _ = opened(browser, re.search(r"http://[\w.:-]+\d", results_of(model, "developer")[-1])[0])
        until(lambda: "user.steer_queued" in home.cli("events", run["id"]).stdout)
        page.close()
    finally:
        visited.set()
    home.cli("watch", run["id"])
    told = str(model.of("developer")[3].messages)
    assert "No scene" in told and "There are: play, over." in told and told.count("kit is in site/kit/") == 1
    assert "kit is in site/kit/" in (workspace / "project-config.md").read_text()

    page, faults = opened(browser, (workspace / "site/index.html").as_uri())
    assert page.locator("canvas").bounding_box() == {"x": 0, "y": 75, "width": 400, "height": 250}
    steer_until_scoring(page, "play.ball")
    end_and_restart(page)
    assert not faults
    page.close()

    page, faults = opened(browser, (workspace / "site/kit/example/index.html").as_uri())
    page.keyboard.press("Space")
    page.wait_for_function("game.current == 'play'")
    page.keyboard.down("ArrowLeft")
    page.wait_for_function("play.player.x < 380")
    page.keyboard.up("ArrowLeft")
    page.keyboard.press("KeyP")
    page.wait_for_function("game.paused")
    assert page.evaluate("{ const before = game.time; game.advance(1); game.time - before }") == 0
    page.keyboard.press("KeyP")
    steer_until_scoring(page, "play.sparks[0]")
    end_and_restart(page)
    assert not faults
    page.close()

    page, faults = opened(browser, (workspace / "site/kit/example/index.html").as_uri(), has_touch=True)
    page.touchscreen.tap(200, 200)
    page.wait_for_function("game.current == 'play'")
    finger = page.context.new_cdp_session(page)
    for kind, y in (("touchStart", 200), ("touchMove", 120)):
        finger.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 200, "y": y}]})
    page.wait_for_function("play.player.y < 220 && game.input.held('up')")
    assert page.evaluate(
        """{
            const [box, ball] = [{ x: 0, y: 0, w: 20, h: 20 }, (x, y) => ({ x, y, r: 5 })];
            const falling = { ...box, y: -18 };
            [Kit.hits(box, ball(14, 0)), Kit.hits(box, ball(14, 14)), Kit.pushOut(falling, box), falling.y]
        }"""
    ) == [True, False, "top", -20]
    assert page.evaluate("Kit.hits({ x: 0, y: 0, width: 20, height: 20 }, { x: 14, y: 0, radius: 5 })")
    page.evaluate("game.scene('red', { draw: (pen) => pen.rect(0, 0, 99, 99, 'red') }), game.go('red')")
    page.wait_for_function("document.querySelector('canvas').getContext('2d').getImageData(9, 9, 1, 1).data[0] == 255")
    assert page.evaluate("document.querySelector('canvas').getContext('2d').getImageData(9, 9, 1, 1).data[1]") == 0
    assert not faults
    page.close()


def test_the_kit_replaces_nothing_and_earns_no_credit(home, model, workspace, template_file, tmp_path):
    def run(place, status, **more):
        template = template_file(team(node(**more), starter_kit_dir=place, step_rounds=1))
        return home.json("run", template, "Go.", "--workspace", workspace, status=status)

    model.always("worker", "Done.")
    assert "needs at least one file under site/, found 0" in run("site\\kit/", 1, owes=["site/"])["error"]

    (kit := workspace / "site/kit").joinpath("kit.js").unlink()
    (kit / "README.md").write_text("Mine.")
    (workspace / "project-config.md").write_text("My notes.")
    run("site/kit", 0)
    assert (kit / "README.md").read_text() == "Mine." and (kit / "kit.js").read_bytes() == kit_files()["kit.js"]
    assert (workspace / "project-config.md").read_text() == "My notes."
    assert "kit is in site/kit/" in str(model.requests[-1].messages)

    (kit / "example/game.js").unlink()
    run("site/kit", 0)
    assert not (kit / "example/game.js").exists()

    (workspace / "out").symlink_to(tmp_path)
    assert "outside the workspace" in run("out/kit", 1)["error"] and not (tmp_path / "kit").exists()


@pytest.mark.parametrize("place", ["../kit", "/kit", ".", "/", ".git/kit", " "])
def test_the_kit_needs_a_folder_of_its_own(place, library):
    with pytest.raises(BadInput, match="starter_kit_dir"):
        load(team(starter_kit_dir=place), library)
