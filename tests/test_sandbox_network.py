"""The network half of the contract. Every client here is a bare socket or ignores proxy variables, and none is set."""

import asyncio
import gzip
import hashlib
import io
import json
import os
import shlex
import socket
import zipfile
from pathlib import Path
from urllib.request import urlopen

import pip
import pytest

from longshift.activities.network.rules import Rules
from longshift.activities.sandbox import processes
from longshift.activities.sandbox.backends import suspend
from longshift.activities.sandbox.protocol import Mount, SandboxError
from longshift.ontology.credentials import Credential
from support.homes import eventually
from support.web_server import Site, serving

SECRET = "planted-9f3c/secret+value"


@pytest.fixture(autouse=True)
def web(outside, monkeypatch):
    outside.reset()
    for name, value in outside.environment.items():
        monkeypatch.setenv(name, value)
    return outside


def python(code):
    return f"python3 -c {shlex.quote(code)}"


def get(url, **options):
    return python(
        f"from urllib.request import *; print(urlopen(Request({url!r}, **{options}), timeout=9).read().decode())"
    )


async def connects(box, *places):
    code = f"""import socket
for place in {places}:
    try: socket.create_connection(place, 9); print(1)
    except (ConnectionRefusedError, socket.gaierror): print(0)"""
    return [line == "1" for line in (await box.output(python(code))).split()]


def refused(box):
    return {(incident.host, incident.port) for incident in box.incidents()}


async def test_unrestricted_reaches_public_hosts_by_name_and_by_address_but_not_the_lan(box, web):
    assert "proxy" not in (await box.output("env")).lower()
    assert await box.output(get("https://good.test/")) == await box.output(get("http://other.test/")) == "hello"
    assert await connects(box, (web.good.address, 80), ("good.test", 81), ("none.test", 80)) == [True, False, False]
    assert not refused(box)
    assert await connects(box, ("lan.test", 80), (web.lan.address, 80)) == [False, False]
    assert refused(box) == {("lan.test", None), (web.lan.address, 80)} and not web.lan.visits
    box.rules = Rules((), ("lan.test:80",))
    assert await connects(box, ("lan.test", 80), ("lan.test", 443), (web.lan.address, 80)) == [True, False, False]


async def test_isolated_reaches_nothing_and_looks_nothing_up(box, web):
    box.rules = Rules(((),), ("lan.test",))
    assert not any(await connects(box, ("good.test", 80), (web.good.address, 80), ("lan.test", 80)))
    assert refused(box) == {("good.test", None), (web.good.address, 80), ("lan.test", None)}
    assert not web.lookups.read_text() and not web.good.visits


async def test_an_allowlist_holds_by_name_by_address_and_by_port(box, web):
    box.rules = Rules((("good.test:443", "*.good.test"),))
    assert await box.output(get("https://good.test/")) == "hello"
    places = (
        ("good.test", 80),
        ("other.test", 443),
        (web.other.address, 443),
        (web.good.address, 443),
        ("xgood.test", 80),
    )
    assert not any(await connects(box, *places)) and len(refused(box)) == len(places)
    assert set(web.lookups.read_text().split()) == {"good.test"} and not web.other.visits
    box.rules = Rules(((web.good.address,),))
    assert await connects(box, (web.good.address, 80), ("good.test", 80)) == [True, False]


async def test_an_allowed_host_is_no_way_to_another_site_on_its_address(box, web):
    box.rules = Rules((("good.test",),))
    assert await box.fails(get("http://good.test/", headers={"Host": "other.test"})) and refused(box) == {
        ("other.test", 80)
    }
    wrap = "ssl._create_unverified_context().wrap_socket(socket.create_connection(('good.test', 443))"
    assert await box.fails(python(f"import socket, ssl; {wrap}, server_hostname='other.test')"))
    assert refused(box) == {("other.test", 443)} and not web.good.visits


async def test_no_datagram_leaves(box, web):
    with socket.socket(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as listener:
        listener.bind((web.own_address, 0))
        place = listener.getsockname()
        await box.output(python(f"import socket, time; socket.socket(type=2).sendto(b'x', {place}); time.sleep(0.3)"))
        assert refused(box) == {place}
        with pytest.raises(BlockingIOError):
            listener.recv(1)


async def test_narrowing_the_rules_cuts_what_is_open(box, web, workspace):
    wait = "import socket; s = socket.create_connection(('good.test', 80)); open('open', 'w'); s.recv(1)"
    await box.output(f"({python(wait)}; touch cut) &")
    await eventually((workspace / "open").exists)
    box.rules = Rules(((),))
    await box.instruct()
    await eventually((workspace / "cut").exists, 10)


async def test_this_machines_services_are_out_of_reach_unless_listed_with_their_port(box, web, shared_home):
    temporal = int(shared_home.json("status")["temporalAddress"].rpartition(":")[2])
    async with shared_home.client() as client:
        postgres = client.stack.postgres.port("postgres")
    with serving(Site(web.own_address)) as service, serving() as local:
        ports = temporal, postgres, service.server_port, local.server_port
        hosts = "127.0.0.1", "localhost", "host.internal", "loopback.test", "self.test", web.own_address
        for rules in Rules(()), Rules((), hosts), Rules((hosts,)):
            box.rules = rules
            assert not any(await connects(box, *((host, port) for host in hosts for port in ports)))

        local.serve("/", "local")
        box.rules = Rules((), (f"host.internal:{local.server_port}",))
        assert await box.output(get(f"http://host.internal:{local.server_port}/")) == "local"
        assert await connects(box, ("host.internal", temporal)) == [False] and not service.visits


async def test_large_and_many_transfers_arrive_whole(box, web):
    content = os.urandom(30_000_000)
    web.good.https.serve("/large", content)
    web.good.http.serve("/digest", lambda request: hashlib.sha256(request.body).hexdigest().encode())
    code = """from urllib.request import urlopen
from concurrent.futures import ThreadPoolExecutor
print(urlopen('http://good.test/digest', urlopen('https://good.test/large').read()).read().decode())
print(set(ThreadPoolExecutor(4).map(lambda _: urlopen('http://good.test/').read(), range(200))))"""
    assert (await box.output(python(code))).split() == [hashlib.sha256(content).hexdigest(), "{b'hello'}"]


async def test_pip_installs_where_the_policy_allows_it(box, web):
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
        archive.writestr("tiny.py", "print('installed')")
        archive.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        archive.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("tiny-1.dist-info/RECORD", "")
    web.good.https.serve("/tiny-1-py3-none-any.whl", wheel.getvalue(), "application/zip")
    web.good.https.serve("/simple/tiny/", '<a href="/tiny-1-py3-none-any.whl">tiny-1-py3-none-any.whl</a>')
    await box.remove()
    await box.start(mounts=(*box.spec.mounts, Mount(Path(pip.__file__).resolve().parent, "/tools/pip", True)))
    install = "python3 /tools/pip install -q --retries 0 -t /tmp/site -i https://good.test/simple tiny"
    box.rules = Rules((("other.test",),))
    assert await box.fails(install)
    box.rules = Rules((("good.test",),))
    assert (await box.output(f"{install} && PYTHONPATH=/tmp/site python3 -m tiny")).endswith("installed")


async def test_a_credential_goes_to_its_own_host_alone_and_never_comes_back(box, web):
    def echo(request):
        return json.dumps([request.headers["Authorization"], request.headers["Host"], request.body.decode()]).encode()

    for site in (web.good.https, web.good.http, web.other.https):
        site.serve("/echo", echo)
    web.good.https.serve("/packed", lambda request: gzip.compress(echo(request)), **{"Content-Encoding": "gzip"})
    web.good.https.serve("/away", "", status=302, Location=f"https://other.test/echo?{SECRET}")
    box.credentials = (Credential(("good.test",), "Authorization", "Bearer {secret}", None, SECRET),)
    blanked = f"Bearer {'*' * len(SECRET)}"

    lying = {"Authorization": "mine", "Host": "other.test"}
    assert json.loads(await box.output(get("https://good.test/echo", data=b"x", headers=lying))) == [
        blanked,
        "good.test",
        "x",
    ]
    assert web.good.https.heard[0].get_all("Authorization") == [f"Bearer {SECRET}"]
    assert json.loads(await box.output(get("https://good.test/packed")))[0] == blanked
    for url in ("http://good.test/echo", "https://other.test/echo", "https://good.test/away"):
        assert json.loads(await box.output(get(url)))[0] is None
    assert SECRET not in str(web.other.visits)

    box.credentials = ()
    assert json.loads(await box.output(get("https://good.test/echo")))[0] is None


async def test_a_credential_is_not_given_to_an_impostor(box, web):
    box.rules = Rules((), (web.lan.address,))
    box.credentials = (Credential((web.lan.address,), "X-Key", "{secret}", None, SECRET),)
    outcome, output = await box.run(get(f"https://{web.lan.address}/"))  # Its certificate is for a name.
    assert outcome.exit_code and "502" in output and not web.lan.visits


async def test_commands_share_a_loopback_whose_published_ports_are_held(box, workspace):
    await box.remove()
    await box.start(ports={8000: 0, 8001: 0})
    box.rules = Rules(((),))
    (workspace / "index.html").write_text("served")
    serve = "python3 -m http.server -b 127.0.0.1 8000 & until (: < /dev/tcp/127.0.0.1/8000); do sleep 0.1; done"
    await box.output(serve)
    assert await box.output(get("http://localhost:8000/")) == "served"
    ports = dict((await box.instruct()).ports)
    pages = await asyncio.gather(
        *(asyncio.to_thread(lambda: urlopen(f"http://127.0.0.1:{ports[8000]}/").read()) for _ in range(4))
    )
    assert pages == [b"served"] * 4
    with pytest.raises(OSError, match="in use"):
        socket.create_server(("127.0.0.1", ports[8001]))

    await suspend(box.spec.folder)
    assert dict((await box.instruct()).ports) == ports


async def test_a_fixed_port_that_is_taken_is_an_error(box):
    await box.remove()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        await box.start(ports={8000: taken.getsockname()[1]})
        with pytest.raises(SandboxError, match="is taken"):
            await box.instruct()


async def test_a_dead_warden_leaves_no_way_out_and_is_replaced(box, web, workspace):
    await box.output(f"(until [ -e go ]; do sleep 0.05; done; {get('http://good.test/')}; echo $? > status) &")
    await processes.end(processes.warden_of(box.spec.folder))
    (workspace / "go").touch()
    assert await eventually(lambda: (workspace / "status").exists() and (workspace / "status").read_text()) == "1\n"
    assert not web.good.visits and await box.output(get("http://good.test/")) == "hello"
