"""Hosts that are not this machine: web servers in a network namespace of their own, with names and certificates."""

import ctypes
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import pytest

from longshift.activities.sandbox.warden.certificates import Authority
from support.web_server import Site, serving

_NEW_NETWORK = 0x40000000
# Wardens are Python programs, so this stands in for a DNS server without touching the machine's.
_RESOLVER = """
import socket
real = socket.getaddrinfo
def getaddrinfo(host, *arguments, **options):
    if str(host).endswith(".test"):
        print(host, file=open({log!r}, "a"))
        if host not in {names}:
            raise socket.gaierror(socket.EAI_NONAME, "no such name")
    return real({names}.get(host, host), *arguments, **options)
socket.getaddrinfo = getaddrinfo
"""


@dataclass
class Host:
    name: str
    address: str
    http: Site
    https: Site

    @property
    def visits(self):
        return self.http.visits + self.https.visits


@dataclass
class Outside:
    good: Host  # On a public address.
    other: Host  # On a stand-in address, as behind a VPN.
    lan: Host
    own_address: str  # This machine's, on that network.
    environment: dict
    lookups: os.PathLike

    def reset(self):
        self.lookups.write_text("")
        for site in (site for host in (self.good, self.other, self.lan) for site in (host.http, host.https)):
            for record in (site.visits, site.heard, site.pages):
                record.clear()
            site.serve("/", "hello")


def _ip(*lines):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(lines), text=True, check=True)


@contextmanager
def hosts_outside(folder):
    if os.geteuid() != 0 or not shutil.which("ip"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs root and iproute2")
    number, device, authority = os.getpid() % 250 + 1, f"outside{os.getpid()}", Authority(folder)
    # The first is from a range that was once used for 6to4 relays, and that nothing answers on today.
    names = {"good.test": f"192.88.99.{number}", "other.test": f"198.19.{number}.2", "lan.test": f"10.231.{number}.2"}
    own = f"10.231.{number}.1"

    def in_a_new_namespace():
        assert ctypes.CDLL(None).unshare(_NEW_NETWORK) == 0
        _ip(
            f"link add far type veth peer name {device} netns {os.getpid()}",
            *(f"address add {address} dev far" for address in names.values()),
            *("link set far up", "route add default dev far"),
        )
        return [Host(n, a, Site(a, 80), Site(a, 443, authority.context_for(n))) for n, a in names.items()]

    with ThreadPoolExecutor(1) as thread, ExitStack() as stack:
        hosts = thread.submit(in_a_new_namespace).result()
        stack.callback(_ip, f"link delete {device}")
        _ip(
            f"address add {own} dev {device}",
            f"link set {device} up",
            *(f"route add {a} dev {device}" for a in names.values()),
        )
        for host in hosts:
            stack.enter_context(serving(host.http))
            stack.enter_context(serving(host.https))
        known = names | {"self.test": own, "loopback.test": "127.0.0.1"}
        (folder / "sitecustomize.py").write_text(_RESOLVER.format(names=known, log=str(folder / "lookups")))
        (folder / "authority.pem").write_bytes(authority.certificate)
        imports = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
        environment = {"PYTHONPATH": imports, "SSL_CERT_FILE": str(folder / "authority.pem")}
        yield Outside(*hosts, own, environment, folder / "lookups")
