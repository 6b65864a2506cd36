"""Stopping units that do not want to, with real keepers and no stack."""

import asyncio
import fcntl
import sys
from dataclasses import replace

import psutil
import pytest

from longshift.activities.arbiter import control
from longshift.activities.arbiter.berth import Berth, Orders, attendance
from longshift.ontology.errors import LongshiftError
from support.homes import eventually


@pytest.fixture
async def orders(tmp_path):
    yield Orders("unit", None, None, None, "test -e on", "http://127.0.0.1:1", 5, 1, 60, str(tmp_path / "log"))
    await control.stop_all(tmp_path)


async def test_a_stop_waits_for_workers_that_ignore_it_or_left_the_session(tmp_path, orders):
    worker = (
        "import os, signal, time; os.setsid(); signal.signal(signal.SIGTERM, signal.SIG_IGN); "
        "open('pid', 'w').write(str(os.getpid())); open('on', 'w'); time.sleep(60)"
    )
    command = f'{sys.executable} -IS -c "{worker}" & wait'
    assert (await control.start(tmp_path, replace(orders, command=command), 30)).is_done
    process = psutil.Process(int((tmp_path / "pid").read_text()))

    assert await control.stop(Berth.of(tmp_path, "unit")) is None
    assert not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


async def test_a_unit_counts_as_running_until_its_stop_command_works(tmp_path, orders):
    stubborn = replace(orders, start="touch on", stop="ls allowed && rm on")
    assert (await control.start(tmp_path, stubborn, 30)).is_done

    with pytest.raises(LongshiftError, match=r"unit has not stopped: it is still healthy .* ls: .*allowed"):
        await control.stop_all(tmp_path)
    assert [*Berth.occupied(tmp_path)] == ["unit"]

    (tmp_path / "allowed").touch()
    await control.stop_all(tmp_path)
    assert not Berth.occupied(tmp_path) and not (tmp_path / "on").exists()


async def test_a_start_that_takes_too_long_is_ended_and_not_tried_again_unseen(tmp_path, orders):
    slow = replace(orders, start="echo $$ >> starts; sleep 60; touch on", stop="rm on", start_seconds=1)

    outcomes = [await control.start(tmp_path, slow, seconds) for seconds in (0, 30, 30)]
    await control.stop_all(tmp_path)

    [pid] = (tmp_path / "starts").read_text().split()
    assert [(one.failure or "")[:28] for one in outcomes] == ["", *["it was not healthy after 1 s"] * 2]
    assert "start command had not returned" in outcomes[1].failure
    assert not psutil.pid_exists(int(pid)) or psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        ({"health": "/health"}, "health command exited with 127 (/bin/sh"),
        ({"command": "sleep 60 &"}, "must stay in the foreground"),
    ],
)
async def test_a_unit_that_does_not_start_says_why(tmp_path, orders, mistake, said):
    mistaken = replace(orders, **{"command": "sleep 60", "start_seconds": 1} | mistake)
    assert said in (await control.start(tmp_path, mistaken, 30)).failure


async def test_a_unit_stops_by_itself_when_no_worker_is_left(tmp_path, orders):
    (tmp_path / "units").mkdir()
    with attendance(tmp_path).open("a") as worker:
        fcntl.flock(worker, fcntl.LOCK_SH)
        await control.start(tmp_path, replace(orders, start="touch on", stop="rm on", unattended_seconds=1), 30)
        await asyncio.sleep(1.5)
        assert (tmp_path / "on").exists()

    assert await eventually(lambda: not Berth.occupied(tmp_path)) and not (tmp_path / "on").exists()
