"""Webhooks, received by a server on this machine and verified with the Standard Webhooks library."""

import asyncio
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import asyncpg
import pytest
from standardwebhooks import Webhook

from longshift.activities.webhooks.addresses import addresses_of, checked, refuse_if_special
from longshift.activities.webhooks.courier import retry_in
from longshift.ontology.errors import BadInput
from support.api import api_of, as_holder_of, everything
from support.homes import eventually, node, team, until
from support.model_server import call


class Receiver(BaseHTTPRequestHandler):
    """Answers each path with its scripted statuses, and then with 204. An event in their place holds the answer."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.received.setdefault(self.path, []).append((body, dict(self.headers)))
        status = (self.server.script.get(self.path) or [204]).pop(0)
        if isinstance(status, threading.Event):
            status.wait(60)
            return
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(b"Not \x00now. " * 1000 * (status != 204))

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.received, server.script, server.url = {}, {}, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def api(shared_home):
    with api_of(shared_home) as api:
        yield api


@pytest.fixture
def add(api, receiver):
    yield lambda path, **more: api.post("/api/webhooks", json={"url": receiver.url + path, **more}).json()
    for target in everything(api, "/api/webhooks"):
        api.delete(f"/api/webhooks/{target['id']}").raise_for_status()


def verified(receiver, path, target, count):
    until(lambda: len(receiver.received.get(path, ())) >= count)
    return [Webhook(target["secret"]).verify(*request) for request in receiver.received[path]]


def settled(api, target, count=1):
    def log():
        found = everything(api, f"/api/webhooks/{target['id']}/deliveries", limit=2)
        return len(found) >= count and all(delivery["status"] != "pending" for delivery in found) and found

    return until(log)


async def test_a_question_reaches_a_chat_and_mentions_nobody(api, add, receiver, client, model, workspace):
    asked = "Is <!channel> or @here [sure](http://example.org) & ready?"
    model.on("worker", call("ask_operator", question=asked), "Done.")
    chat, other = add("/chat"), add("/other", project="another")
    steps = add("/steps", project="hooked", events=["step.finished", "question.answered"])
    template = team(node(tools=["ask_operator"]), questions={"remind_after_seconds": 1})
    handle = await client.start(template, "Go.", workspace=workspace, project="hooked")

    question, reminder, *_ = verified(receiver, "/chat", chat, 2)
    await client.answer(question["data"]["question"]["id"], "Yes.")
    await handle.wait()

    assert (question["type"], reminder["type"]) == ("question.asked", "question.reminded")
    assert question["data"]["question"]["text"] == asked and question["data"]["runId"] == handle.id
    assert question["text"].endswith(str(api.base_url.join("/#/inbox"))) and "&lt;!channel&gt;" in question["text"]
    assert not any(markup in question["text"] for markup in ("<", "@here", "]("))
    newest = settled(api, chat, 3)
    assert (
        newest[0]["type"] == "run.completed" and verified(receiver, "/chat", chat, 3)[-1]["data"]["result"] == "Done."
    )
    assert [sent["type"] for sent in verified(receiver, "/steps", steps, 2)] == ["question.answered", "step.finished"]
    assert not everything(api, f"/api/webhooks/{other['id']}/deliveries")


async def test_an_agents_note_reaches_a_chat(add, receiver, run, model):
    model.on("worker", call("notify_operator", message="The build is red, @here."), "Done.")
    chat = add("/notes", project="noted")

    await run(team(node(tools=["notify_operator"])), project="noted")

    [note] = [sent for sent in verified(receiver, "/notes", chat, 2) if sent["type"] == "agent.notified"]
    assert note["data"]["message"] == "The build is red, @here." and "@here" not in note["text"]


async def test_a_failing_receiver_is_tried_again_under_one_id_and_holds_up_no_other(api, add, receiver, run, model):
    model.on("worker", "Done.")
    receiver.script = {"/flaky": [503], "/gone": [410], "/silent": [silence := threading.Event()]}
    _, flaky, gone = add("/silent"), add("/flaky"), add("/gone")
    await run(team())

    [delivery], [dropped] = settled(api, flaky), settled(api, gone)
    silence.set()

    first, second = verified(receiver, "/flaky", flaky, 2)
    assert first == second and {headers["webhook-id"] for _, headers in receiver.received["/flaky"]} == {delivery["id"]}
    assert [attempt["statusCode"] for attempt in delivery["attempts"]] == [503, 204]
    assert "Not now." in delivery["attempts"][0]["error"] and len(delivery["attempts"][0]["error"]) < 200
    assert (delivery["status"], dropped["status"], len(dropped["attempts"])) == ("delivered", "failed", 1)

    api.post(f"/api/webhooks/{gone['id']}/deliveries/{dropped['id']}/redeliver").raise_for_status()
    assert settled(api, gone)[0]["status"] == "delivered" and len(verified(receiver, "/gone", gone, 2)) == 2
    assert api.post(f"/api/webhooks/{gone['id']}/deliveries/{delivery['id']}/redeliver").status_code == 404


def test_a_redirect_is_a_failure_and_is_not_followed(api, add, receiver):
    receiver.script["/moved"] = [307]
    api.post(f"/api/webhooks/{(target := add('/moved'))['id']}/ping").raise_for_status()
    assert settled(api, target)[0]["status"] == "failed" and list(receiver.received) == ["/moved"]


async def test_one_of_many_workers_gets_a_delivery_and_it_falls_due_again_if_that_one_dies(api, add, receiver, client):
    target, outbox = add("/hook"), (await client.store()).webhooks
    connection = await asyncpg.connect(client.stack.database_url)
    await connection.execute(  # With no notice, so that the real worker sleeps on.
        "INSERT INTO webhook_deliveries (id, target_id, type, status, tries, attempts, next_attempt_at, created_at)"
        " VALUES ('msg_orphan', $1, 'ping', 'pending', 0, '[]', now(), now())",
        target["id"],
    )
    await connection.close()

    claims = await asyncio.gather(*(outbox.claim([], timedelta(seconds=2)) for _ in range(8)))
    await outbox.ping(target["id"])

    assert sum(map(len, claims)) <= 1  # None, if the real worker happened to look just then.
    assert [delivery["status"] for delivery in settled(api, target, 2)] == ["delivered"] * 2
    await eventually(lambda: len({headers["webhook-id"] for _, headers in receiver.received["/hook"]}) == 2)


async def test_the_command_line_shows_the_secret_once_and_the_database_never_holds_it(home, add, receiver, client):
    target = home.json("webhook", "add", "-", "--event", "run.failed", input=f"{receiver.url}/private-path\n")
    home.cli("webhook", "send", target["id"])

    assert verified(receiver, "/private-path", target, 1)[0]["type"] == "ping"
    connection = await asyncpg.connect(client.stack.database_url)
    shown = home.cli("webhook", "list").stdout + await connection.fetchval("SELECT t::text FROM webhook_targets t")
    await connection.close()
    assert shown.count(target["id"]) == 2 and target["secret"] not in shown and "private-path" not in shown
    assert "ping" in home.cli("webhook", "deliveries", target["id"]).stdout
    home.cli("webhook", "remove", target["id"])
    assert "No webhook" in home.cli("webhook", "deliveries", target["id"], status=2).stderr


def test_bad_targets_and_scoped_tokens_are_refused(api, add, receiver):
    token = api.post("/api/tokens", json={"name": "scoped-for-webhooks", "projects": ["one"]}).json()["token"]
    assert as_holder_of(token, api.base_url).get("/api/webhooks").status_code == 403
    assert "events[0]" in add("/", events=["run.ended"])["detail"] and "must look like" in add("/a b")["detail"]
    assert not everything(api, "/api/webhooks")


@pytest.mark.parametrize(
    "address", ["169.254.169.254", "::ffff:169.254.0.1", "fe80::1", "fd00:ec2::254", "100.100.100.200", "0.0.0.0"]
)
def test_link_local_and_metadata_addresses_are_refused(address):
    """These functions only judge text, and connect to nothing."""
    with pytest.raises(BadInput, match="link-local"):
        checked(f"http://{f'[{address}]' if ':' in address else address}/")
    for ordinary in "127.0.0.1", "::1", "10.0.0.5", "192.0.2.1":
        refuse_if_special(ordinary)


async def test_a_name_is_judged_by_what_it_resolves_to(monkeypatch):
    async def resolve(*_, **__):
        return [(0, 0, 0, "", (address, 0)) for address in ("192.0.2.1", "169.254.0.1")]

    monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", resolve)
    with pytest.raises(BadInput, match="link-local"):
        await addresses_of(checked("https://chat.test/hook"))


@pytest.mark.parametrize(
    "url", ["", "ftp://a.test", "http://", "http://a.test:99999", "http://a..test", "http://u:p@a"]
)
def test_malformed_addresses_are_refused(url):
    with pytest.raises(BadInput):
        checked(url)


def test_retries_last_about_a_day_and_heed_retry_after():
    *pauses, last = (retry_in(tries, 500, "") for tries in range(1, 11))
    assert last is None and timedelta(hours=21) < sum(pauses, timedelta()) < timedelta(hours=27)
    assert [retry_in(1, 429, wish).seconds for wish in ("90", "9" * 5000)] == [90, 3600]
    assert retry_in(1, 429, "soon").seconds < 3
