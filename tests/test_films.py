"""Speech and films, with real Piper and real ffmpeg. Speech servers are stand-ins."""

import array
import base64
import itertools
import json
import subprocess
import time
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from longshift.activities.media.film.ffmpeg import ffmpeg_program
from longshift.activities.media.film.frames import frames_of, on_its_blur
from longshift.activities.media.film.stills import NotAStill, read_still
from longshift.activities.media.narration import require_narration
from longshift.activities.media.sound import NotSound, Sound
from longshift.activities.media.speech import casting, piper
from longshift.activities.media.speech.pieces import pieces_of, without_markdown
from longshift.activities.workspace.folder import Refused
from longshift.composition.loading import read_named
from longshift.ontology.errors import BadInput
from longshift.settings import Settings
from longshift.starter import doctor
from longshift.store.voices import VoiceRow
from support.homes import Ended, node, team
from support.model_server import call, together, write
from support.speech_server import Speech, wav

SVG = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 160 90">{}</svg>'
RED = SVG.format('<rect width="160" height="90" fill="#d02020"/><circle cx="130" cy="45" r="15" fill="white"/>')
ODD = "my photos/-i 'tall' %02d; é.PNG"
SMALL = {"width": 160, "height": 90}


def cut(*scenes, path="film.mp4"):
    listed = [{"narration": narration, "stills": stills} for narration, *stills in scenes]
    return call("cut_film", path=path, scenes=listed, **SMALL)


async def played(film):
    """Its frames, its samples, and what ffmpeg says of its streams."""
    start = [await ffmpeg_program(Settings()), "-i", film]
    video = subprocess.run([*start, "-f", "rawvideo", "-pix_fmt", "rgb24", "-"], capture_output=True, check=True)
    audio = subprocess.run([*start, "-f", "s16le", "-"], capture_output=True, check=True)
    size, pixels = 160 * 90 * 3, video.stdout
    frames = [Image.frombytes("RGB", (160, 90), pixels[n : n + size]) for n in range(0, len(pixels), size)]
    return frames, array.array("h", audio.stdout), video.stderr.decode().partition("Stream mapping")[0]


def is_near(pixel, colour):
    return all(abs(a - b) < 12 for a, b in zip(pixel, colour, strict=True))


async def test_the_template_makes_a_film_held_and_moving_with_one_cast(run, model, home, workspace, tmp_path):
    for folder in (workspace, second := tmp_path / "second"):
        (folder / ODD).parent.mkdir(parents=True)
        Image.new("RGB", (301, 603), (20, 60, 220)).save(folder / ODD)
    model.on("screenwriter", write("script.md", "1. The sun rises.\n"), "Done.")
    model.on("artist", together(write("stills/01.svg", RED), write("stills/list.md", "01.svg\n")), "Done.")
    design = call("tts_design_voice", name="Narrator", description="A calm woman.")
    render = call("tts_render", path="narration/01.wav", voice="narrator", text="The sun rises.")
    model.on("narrator", together(call("tts_list_voices"), design, render), "Done.")
    model.on("film", cut(("narration/01.wav", "stills/01.svg", ODD)), "Done.")
    moving = read_named("narrated-film") | {"id": "a-copy"}
    moving["team"]["film_motion"] = True

    ends = [await run("narrated-film"), await run(moving, workspace=second)]

    assert all(ended.is_clean and not any(ended.errors) for ended in ends), [ended.results for ended in ends]
    assert "does not change how it sounds" in ends[0].results[4] and "already has narrator" in ends[1].results[4]
    assert ends[0].events("artifact.written")[-1].path == "film.mp4"
    for folder, moves in ((workspace, False), (second, True)):
        frames, samples, streams = await played(film := folder / "film.mp4")
        assert "h264" in streams and "yuv420p" in streams and "aac" in streams
        assert film.read_bytes().index(b"moov") < film.read_bytes().index(b"mdat")
        assert max(samples) > 8000 and abs(len(samples) / 48_000 - len(frames) / 24) < 0.05
        before, after = frames[len(frames) // 2 - 1 :][:2]
        assert is_near(before.getpixel((80, 45)), (208, 32, 32)) and is_near(after.getpixel((80, 45)), (20, 60, 220))
        assert is_near(after.getpixel((5, 45)), (14, 42, 154) if moves else (0, 0, 0))

    assert [(v["name"], v["base"]) for v in home.json("voice", "list", "narrated-film")] == [
        ("narrator", "en_US-ljspeech-medium")
    ]
    home.cli("voice", "forget", "narrated-film", status=2)
    assert home.json("voice", "forget", "Narrated-Film", "Narrator") == {"forgotten": ["narrator"]}
    assert not home.json("voice", "list", "narrated-film")


async def test_a_film_takes_nothing_from_outside_the_workspace(run, model, workspace, tmp_path):
    Image.new("RGB", (9, 9)).save(secret := tmp_path / "secret.png")
    (workspace / "link.png").symlink_to(secret)
    files = {
        "red.svg": RED.encode(),
        "a.wav": wav(0.5),
        "b.wav": wav(1, 44_100, 2),
        "list.png": f"ffconcat version 1.0\nfile {secret}\n".encode(),
        "list.wav": f"#EXTM3U\n#EXTINF:1,\n{secret}\n".encode(),
        "peek.svg": SVG.format(f'<image href="{secret}" width="9" height="9"/>').encode(),
    }
    for name, content in files.items():
        (workspace / name).write_bytes(content)
    refusals = {
        "leads outside": cut(("a.wav", "link.png")),
        "list.wav is not a 16-bit": cut(("list.wav", "red.svg")),
        "peek.svg refers to": cut(("a.wav", "peek.svg")),
        "SVG picture that can be read. Also refused: peek.svg.": cut(("a.wav", "list.png", "red.svg", "peek.svg")),
        "gone.png: No such file": cut(("a.wav", "gone.png")),
        "must end in .mp4": cut(("a.wav", "red.svg"), path="film.m3u8"),
    }
    model.on("worker", together(*refusals.values(), cut(("a.wav", "red.svg"), ("b.wav", "red.svg"))), "Done.")

    ended = await run(team(node(tools=["cut_film"])))

    assert [said for words, said in zip(refusals, ended.results, strict=False) if words not in said] == []
    assert ended.results[-1] == "Saved film.mp4: 2.5 s, 160 x 90, 2 held stills."
    assert len((await played(workspace / "film.mp4"))[0]) == 60


async def test_a_voice_is_designed_once_and_a_crash_repeats_no_request(own_home, model, workspace):
    with Speech("VoiceDesign") as designer, Speech("Base") as speaker:
        services = {"qwen-tts-design": {"url": designer.url}, "qwen-tts": {"url": f"{speaker.url}/v1"}}
        home = own_home.using(model, LONGSHIFT_SERVICES=json.dumps(services))
        home.cli("up")
        speaker.faults = [lambda: (home.kill("worker"), home.cli("up"))]
        (workspace / "long.txt").write_text("One more sentence.\r\n" * 30, encoding="utf-16")
        design = call("tts_design_voice", name="owl", description="An old, slow owl.")
        render = call("tts_render", path="owl.wav", voice="owl", text_path="long.txt")
        model.on("worker", together(design, design), render, call("list_files"), render, "Done.")
        async with home.client() as client:
            speakers = team(node(tools=[], profiles=["audio"])) | {"id": "owls"}
            ended = await Ended.of(await client.start(speakers, "Speak.", workspace=workspace))
            assert [voice.method for voice in await (await client.store()).voices.listed("owls")] == ["cloned"]

    assert ended.errors == [False, False, True, False, False], ended.results
    assert "a crash cut it off" in ended.results[2] and "owl.wav" not in ended.results[3]
    assert [request["instructions"] for request in designer.requests] == ["An old, slow owl."]
    samples = [base64.b64decode(request["ref_audio"].partition(",")[2]) for request in speaker.requests]
    assert samples == [wav(1, level=1)] * 3
    assert " ".join(request["input"] for request in speaker.requests[1:]) == " ".join(["One more sentence."] * 30)
    assert {(r["path"], r["key"]) for r in speaker.requests + designer.requests} == {
        ("/v1/audio/speech", "Bearer none")
    }
    assert Sound.of((workspace / "owl.wav").read_bytes()).seconds == pytest.approx(2.4)


async def test_one_server_directs_its_own_voices_and_only_untaken_requests_are_sent_again(tmp_path):
    with Speech("CustomVoice") as server:
        settings = Settings(home=tmp_path, services={"qwen-tts": {"url": server.url}})
        assert casting.method_of(settings) == "directed"
        assert await casting.chosen_base(settings, None, [SimpleNamespace(base="ryan")]) == "vivian"
        with pytest.raises(Refused, match="ryan"):
            await casting.chosen_base(settings, "rian", [])
        voice = VoiceRow(template_id="t", name="n", description="Gently.", method="directed", base="ryan")

        server.faults = [429]
        assert (await casting.spoken(settings, voice, "Hello.", tmp_path)).seconds == 1
        assert [request["instructions"] for request in server.requests] == ["Gently."] * 2
        for fault, words in (
            (500, "500: busy"),
            (time.time, "not sent again"),
            ({"x-audio-truncated": "true"}, "middle"),
        ):
            server.faults, server.requests = [fault], []
            with pytest.raises(Refused, match=words):
                await casting.spoken(settings, voice, "Hello.", tmp_path)
            assert len(server.requests) == 1


async def test_a_team_with_nothing_to_speak_with_is_told_the_fix(tmp_path, monkeypatch):
    run = SimpleNamespace(agents={"a": SimpleNamespace(tools=["tts_render"])})
    with pytest.raises(BadInput, match="piper_voices has 'mine'"):
        await require_narration(settings := Settings(home=tmp_path, piper_voices=["mine"]), run)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/anna.onnx").touch()
    assert piper.model_of(settings, "anna") == tmp_path / "mine/anna.onnx"
    with pytest.raises(Refused, match="speaks English"):
        await piper.speak(settings, "en_US-john-medium", ["天空是蓝色的, OK"], tmp_path)
    for name, words in (("qwen_tts", "mean 'qwen-tts'"), ("qwen-tts-design", "not used"), ("blender", "by Piper")):
        stack = SimpleNamespace(settings=Settings(home=tmp_path, services={name: {"url": "http://localhost"}}))
        assert words in (await doctor._media(stack))[1]
    monkeypatch.setattr(piper, "is_installed", lambda: False)
    with pytest.raises(BadInput, match=r"longshift\[speech\].*services\.qwen-tts"):
        await require_narration(settings, run)


def test_the_zoom_moves_by_the_same_fraction_of_a_pixel_in_every_frame():
    still = Image.new("RGB", (160, 90))
    still.paste("white", (120, 20, 140, 70))
    rows = [frame[160 * 45 :][100:150] for frame in frames_of(on_its_blur(still, (160, 90), 1.1), (160, 90), 24)]
    centres = [sum(x * (light - 16) for x, light in enumerate(row)) / sum(light - 16 for light in row) for row in rows]
    assert all(0.1 < after - before < 0.3 for before, after in itertools.pairwise(centres))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_drawing_shows_its_words_however_it_was_saved(encoding, tmp_path):
    (file := tmp_path / "a").write_text('<svg viewBox="0 0 90 90">\r\n<text y="40">Café</text></svg>', encoding)
    still = read_still(file, (160, 90))
    assert still.size == (90, 90) and still.convert("L").getextrema()[0] < 100


def test_a_drawing_is_forgiven_the_habits_of_models(tmp_path):
    (clean := tmp_path / "a").write_text(SVG.format('<text y="40">A &amp;&#160;B &lt; C</text>'))
    (sloppy := tmp_path / "b").write_text("```svg\n" + SVG.format('<text y="40">A &&nbsp;B &lt; C</text>') + "\n```\n")
    assert read_still(sloppy, (160, 90)) == read_still(clean, (160, 90))


def test_markdown_is_not_read_aloud():
    script = "## Sky\n* It is **blue**, *very* ***blue***, _so_ `blue`: [see](http://a.example/b)."
    assert without_markdown(script) == "Sky\nIt is blue, very blue, so blue: see."
    assert without_markdown(plain := "#1: 2 * 3 * 4, 2*3*4, C# and snake_case_name") == plain


@pytest.mark.parametrize(
    "svg",
    [
        SVG.format('<image xmlns:x="http://www.w3.org/1999/xlink" x:href="PATH"/>'),
        SVG.format('<filter id="f"><feImage href="PATH"/></filter>'),
        SVG.format('<image href="#/../..PATH"/>'),
        SVG.format('&<image href="PATH"/>'),
        SVG.format('<image href="data:image/svg+xml,x"/>'),
        '<!DOCTYPE svg [<!ENTITY e SYSTEM "PATH">]>' + SVG.format("<text>&e;</text>"),
        "<!DOCTYPE svg [<!ENTITY e \"<image href='PATH'/>\">]>" + SVG.format("&e;"),
    ],
)
def test_a_drawing_cannot_name_a_file(svg, tmp_path):
    (secret := tmp_path / "secret").write_text("hidden")
    (file := tmp_path / "a").write_text(svg.replace("PATH", str(secret)))
    with pytest.raises(NotAStill, match=r"refers to|not well-formed"):
        read_still(file, (160, 90))


@given(st.text("ab .,!。\n\r", max_size=200), st.integers(4, 40))
def test_splitting_loses_no_letter(text, longest):
    pieces = pieces_of(text, longest)
    assert all(len(piece) <= longest and "\n" not in piece for piece in pieces)
    assert list(filter(str.isalpha, "".join(pieces))) == list(filter(str.isalpha, text))


@given(st.integers(0, 44), st.binary(max_size=4))
def test_a_damaged_wav_is_read_or_refused(at, damage):
    whole = wav(0.01)
    try:
        sound = Sound.of(whole[:at] + damage + whole[at + len(damage) :])
    except NotSound:
        return
    assert Sound.of(sound.as_wav()) == sound
