import json
import signal

import pytest
from hypothesis import settings as hypothesis_settings

from longshift.activities.tools.catalog import load_library
from longshift.composition.containers import DEFAULT_IMAGE
from longshift.settings import Settings
from support.api import api_of
from support.docker_engine import engine_with_image
from support.homes import Ended, Home, forget_the_users_settings
from support.model_server import ModelServer
from support.outside import hosts_outside
from support.sandbox import started_box

forget_the_users_settings()
signal.signal(signal.SIGINT, signal.default_int_handler)  # Run in a shell's background, children would ignore it.
hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    return load_library(Settings(home=tmp_path_factory.mktemp("empty")))


@pytest.fixture(scope="session")
def model_server():
    server = ModelServer()
    yield server
    server.close()


@pytest.fixture
def model(model_server):
    """This test's script. A missing or unused reply fails the test."""
    script = model_server.script()
    yield script
    assert not script.mistakes
    assert not script.unused()


@pytest.fixture(scope="session")
def shared_home(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("home"))
    home.cli("up")
    yield home
    home.cli("down")


@pytest.fixture
def home(shared_home, model):
    return shared_home.using(model)


@pytest.fixture(scope="session")
def served_home(tmp_path_factory, model_server):
    """For runs that bring no model of their own, as over HTTP. Its worker uses the current test's script."""
    home = Home(tmp_path_factory.mktemp("served-home")).using(model_server)
    yield home
    home.cli("down")


@pytest.fixture(scope="session")
def api(served_home):
    with api_of(served_home) as api:
        yield api


@pytest.fixture
def own_home(tmp_path_factory, model):
    """For tests that break the stack or change its settings. Nothing is started yet."""
    home = Home(tmp_path_factory.mktemp("own-home")).using(model)
    yield home
    home.cli("down")


@pytest.fixture(scope="session")
def docker_image():
    with engine_with_image(Settings().cache) as image:
        yield image


@pytest.fixture(scope="session")
def outside(tmp_path_factory):
    with hosts_outside(tmp_path_factory.mktemp("outside")) as hosts:
        yield hosts


@pytest.fixture(params=["bubblewrap", "docker"])
def backend(request):
    """Its name, and an image for it."""
    return request.param, request.getfixturevalue("docker_image") if request.param == "docker" else DEFAULT_IMAGE


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace"


@pytest.fixture
async def box(backend, workspace, tmp_path):
    async with started_box(*backend, workspace, tmp_path) as box:
        yield box


@pytest.fixture
async def client(home):
    async with home.client() as client:
        yield client


@pytest.fixture
def run(client, workspace):
    async def run(template, message="Do the work.", **options):
        return await Ended.of(await client.start(template, message, **{"workspace": workspace} | options))

    return run


@pytest.fixture
def template_file(tmp_path):
    def save(template):
        (tmp_path / "team.json").write_text(json.dumps(template))
        return tmp_path / "team.json"

    return save
