"""The parsers and rules behind the network policy."""

import ssl
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longshift.activities.sandbox.relay.names import question
from longshift.activities.sandbox.warden.greetings import sites_in
from longshift.activities.steps.guidance import parse_skill
from longshift.ontology.credentials import Credential, Scrubber
from longshift.ontology.extensions import mcp_tool_name, server_of
from longshift.ontology.hosts import canonical, pattern

labels = st.from_regex(r"[a-z][a-z0-9]{0,8}", fullmatch=True)
names = st.lists(labels, min_size=2, max_size=4).map(".".join)


@given(names, labels)
def test_a_name_covers_itself_alone_and_a_wildcard_only_what_is_below(name, label):
    exact, below = pattern(f" {name.upper()}. "), pattern(f"*.{name}:443")
    assert exact.covers(name, 1) and below.covers(f"{label}.{name}", 443) and not below.covers(f"{label}.{name}", 80)
    assert not exact.covers(f"{label}.{name}", 1) and not below.covers(name, 443)
    assert not any(found.covers(host, 443) for found in (exact, below) for host in (label + name, f"{name}{label}"))


@pytest.mark.parametrize(
    "entry", ["", "*", "a*.org", "https://a.org", "a.org/x", "a.org:0", "a.org:70000", "u@a.org", "a..org"]
)
def test_what_is_not_a_host(entry):
    with pytest.raises(ValueError, match="is not a host"):
        pattern(entry)


@pytest.mark.parametrize("name", ["evil.org\0.good.org", "1.2.3.4 .good.org", "a/b.good.org", ""])
def test_a_name_that_a_resolver_would_misread_is_never_looked_up(name):
    with pytest.raises(UnicodeError):
        canonical(name)


def test_addresses_ranges_and_international_names():
    assert pattern("10.0.0.0/8").covers("10.1.2.3", 80) and not pattern("10.0.0.0/8").covers("10.a.org", 80)
    assert pattern("[fd00::1]:80").covers("fd00::1", 80) and pattern("Bücher.example").covers(
        "xn--bcher-kva.example", 1
    )


@given(st.text("ab/", min_size=8, max_size=12), st.lists(st.text("ab/c", max_size=6) | st.none()), st.integers(1, 20))
def test_no_cut_of_a_stream_lets_a_secret_through(secret, parts, size):
    data = "".join(secret if part is None else part for part in parts).encode()
    scrubber = Scrubber([Credential((), "X", "{secret}", None, secret)])
    passed = b"".join(scrubber.feed(data[at : at + size]) for at in range(0, len(data), size)) + scrubber.rest()
    assert secret.encode() not in passed and len(passed) == len(data)
    assert all(byte in (original, ord("*")) for byte, original in zip(passed, data, strict=True))


@given(names, st.integers(1, 200))
def test_a_greeting_names_its_site_once_it_is_whole(name, cut):
    with suppress(ssl.SSLWantReadError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(
            ssl.MemoryBIO(), sent := ssl.MemoryBIO(), False, name
        ).do_handshake()
    for greeting in (sent.read(), f"GET / HTTP/1.1\r\nhOst: {name.upper()}:80\r\n\r\n".encode()):
        assert sites_in(greeting) == [name] and sites_in(greeting[: min(cut, len(greeting) - 1)]) is None
    assert sites_in(b"SSH-2.0-client\r\n") == []


@given(st.binary(max_size=60), st.text(max_size=60))
def test_junk_is_refused_by_name(data, text):
    for parse in (lambda: question(data), lambda: pattern(text), lambda: parse_skill(f"---\n{text}\n---\n", "a")):
        with suppress(ValueError):
            assert parse()


@given(st.lists(st.text(min_size=1, max_size=90), min_size=2, max_size=2, unique=True))
def test_any_served_tool_gets_a_name_that_models_accept(tools):
    first, second = (mcp_tool_name("my_server", tool) for tool in tools)
    assert first != second and len(first) <= 64 and first.isascii() and server_of(first) == "my_server"
