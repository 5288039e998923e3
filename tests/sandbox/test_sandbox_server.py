"""The sandbox as a client sees it: HTTP, TLS, faults and the command line."""

import http.client
import json
import shutil
import ssl
import subprocess
import sys
import xmlrpc.client
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from sandbox import Call, Fault, Sandbox

CREATE = ("NAME=note", 1)


def post(box, timeout=30):
    """Ask for a document to be created. Returns the connection, with the reply unread."""
    connection = http.client.HTTPConnection(urlsplit(box.url).netloc, timeout=timeout)
    body = xmlrpc.client.dumps((f"tenant:{box.password}", *CREATE), "one.document.allocate")
    connection.request("POST", "/RPC2", body)
    return closing(connection)


def test_calls_share_a_connection_and_are_recorded_without_the_password():
    with Sandbox({}) as box, post(box) as connection:
        assert xmlrpc.client.loads(connection.getresponse().read())[0] == ([True, 0, 0],)
        first_socket = connection.sock
        connection.request("POST", "/RPC2", xmlrpc.client.dumps(("oneadmin:wrong",), "one.system.version"))
        assert xmlrpc.client.loads(connection.getresponse().read())[0][0][2] == 256
        assert connection.sock is first_socket
        box.call("system.version")
    assert box.calls == [
        Call("tenant", "document.allocate", CREATE, True),
        Call("oneadmin", "system.version", (), False),
    ]


def test_a_login_token_stands_in_for_the_password_until_it_is_revoked():
    with Sandbox({}) as box, xmlrpc.client.ServerProxy(box.url) as proxy:
        token = box.call("user.login", "tenant", "", 600, -1, user="tenant")
        assert proxy.one.system.version(f"tenant:{token}")[0]
        assert not proxy.one.system.version(f"oneadmin:{token}")[0]
        box.call("user.login", "tenant", token, 0, -1, user="tenant")
        assert not proxy.one.system.version(f"tenant:{token}")[0]


@pytest.mark.parametrize(
    ("fault", "error", "created"),
    [
        (Fault.RESET, ConnectionError, []),
        (Fault.LOST_REPLY, ConnectionError, ["note"]),
        (Fault.TRUNCATED, http.client.IncompleteRead, ["note"]),
    ],
)
def test_a_cut_connection(fault, error, created):
    with Sandbox({}) as box:
        box.before = lambda call: fault
        with post(box) as connection, pytest.raises(error):
            connection.getresponse().read()
        assert box.objects()["documents"] == created


@pytest.mark.parametrize(
    ("fault", "status", "text"),
    [
        (Fault.HTTP_502, 502, b"<html>"),
        (Fault.HTTP_503, 503, b"<html>"),
        (Fault.HTML_PAGE, 200, b"<html>"),
        (Fault.NO_LEADER, 200, b"no leader found"),
        (Fault.ELECTION, 200, b"Cannot process request, oned cluster in election mode"),
        (Fault.REPLICATING, 200, b"Cannot process request, oned cluster is replicating log"),
    ],
)
def test_an_answer_in_place_of_the_call(fault, status, text):
    with Sandbox({}) as box:
        box.before = lambda call: fault
        with post(box) as connection:
            response = connection.getresponse()
            assert (response.status, text in response.read(), box.objects()["documents"]) == (status, True, [])


def test_a_hung_call_gets_no_answer():
    with Sandbox({}) as box:
        box.before = lambda call: Fault.HANG
        with post(box, timeout=0.2) as connection, pytest.raises(TimeoutError):
            connection.getresponse()


def test_a_dripping_reply_is_cut_when_the_sandbox_stops():
    with Sandbox({}) as box:
        box.before = lambda call: Fault.DRIP
        with post(box) as connection:
            response = connection.getresponse()
            assert response.read(2) == b"<?"
            box._server.stopping.set()
            with pytest.raises(http.client.IncompleteRead):
                response.read()


def test_a_failure_in_the_before_hook_reaches_the_test():
    with pytest.raises(ZeroDivisionError), Sandbox({}) as box:
        box.before = lambda call: 1 / 0
        with post(box) as connection:
            status = connection.getresponse().status
    assert status == 500


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate")
def test_tls_serves_a_client_that_trusts_the_certificate(tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=sandbox -addext"
    files = ["-out", certificate, "-keyout", key]
    subprocess.run([*command.split(), "subjectAltName=IP:127.0.0.1", *files], check=True, capture_output=True)
    with Sandbox({}, tls=(certificate, key)) as box:
        with xmlrpc.client.ServerProxy(box.url) as proxy, pytest.raises(ssl.SSLCertVerificationError):
            proxy.one.system.version("")
        with xmlrpc.client.ServerProxy(box.url, context=ssl.create_default_context(cafile=certificate)) as proxy:
            assert proxy.one.system.version(f"oneadmin:{box.password}") == [True, "7.4.0", 0]


@pytest.mark.parametrize("document", [{"version": "7.2.1"}, {"cloud": {"version": "7.2.1"}}], ids=["cloud", "case"])
def test_the_command_line_runs_a_command_and_returns_its_status(tmp_path, document):
    (tmp_path / "cloud.yml").write_text(json.dumps(document))
    script = (
        "from os import environ as e; from xmlrpc.client import ServerProxy;"
        "print(ServerProxy(e['ONE_URL']).one.system.version(e['ONE_USERNAME'] + ':' + e['ONE_PASSWORD'])[1]); exit(7)"
    )
    command = [sys.executable, "-m", "sandbox", tmp_path / "cloud.yml", "--", sys.executable, "-c", script]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (7, "7.2.1\n")
