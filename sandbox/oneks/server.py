"""Serves the routes on loopback, and keeps the clusters moving."""

import base64
import json
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any, NamedTuple, Self

from ..box import Sandbox
from ..faults import Fault
from .api import Api, Rejection
from .documents import Group
from .machines import advance

KUBECONFIG = """\
clusters: [{name: stock, cluster: {server: "https://127.0.0.1:6443", insecure-skip-tls-verify: true}}]
users: [{name: stock, user: {token: sandbox-kubernetes-token}}]
"""


class Request(NamedTuple):
    user: str
    method: str
    path: str  # After /api/v1.
    body: Any


class OneksServer:
    """The stock server beside a sandbox, for the length of a `with` block.

    `step` is the seconds between two stages of a group. `before` may return RESET, LOST_REPLY or HTTP_502.
    """

    def __init__(self, box: Sandbox, step: float = 0.01) -> None:
        self.box, self.api = box, Api(box)
        self.requests: list[Request] = []
        self.before: Callable[[Request], Fault | None] | None = None
        self.failures: dict[str, str] = {}  # A group fails in each of these states, and the log gets the text.
        self.kubeconfig = KUBECONFIG
        self.is_eager = False  # Machines run before anyone can have seen their template.
        self.is_slow: Callable[[Group], bool] = lambda _group: False  # A cluster waits while this holds of a group.
        self._step, self._lock, self._stopping = step, threading.RLock(), threading.Event()
        self._errors: list[Exception] = []

    def __enter__(self) -> Self:
        self._http = HTTPServer(("127.0.0.1", 0), lambda *arguments: _Handler(self, *arguments))
        self._http.timeout = self._step
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        self._thread = threading.Thread(target=self._work, name="sandbox-oneks", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
        self._http.server_close()
        if self._errors:
            raise self._errors.pop()

    def call(self, method: str, path: str, body: Any = None, user: str = "oneadmin") -> Any:
        """Make a request in this process, unrecorded and free of faults. Raises `Rejection`."""
        with self._lock:
            reply = json.loads(json.dumps(self.api.answer(user, method, path, body or {})))
            if self.is_eager:
                self.settle()
            return reply

    def settle(self) -> None:
        """Run the clusters' stages and the front end, without waiting for the clock, until nothing more changes."""
        with self._lock:
            for _stage in range(8):
                self._advance()
                self.box.settle()

    def _advance(self) -> None:
        with self._lock:
            for cluster in list(self.api.clusters.values()):
                if not any(map(self.is_slow, cluster.groups)):
                    advance(cluster, self.kubeconfig, self.failures)
                if not cluster.groups:
                    del self.api.clusters[cluster.id]

    def _work(self) -> None:
        due = 0.0
        try:
            while not self._stopping.is_set():
                self._http.handle_request()
                if time.monotonic() > due:
                    self._advance()
                    due = time.monotonic() + self._step
        except Exception as error:  # A bug here must fail the test.
            self._errors.append(error)


class _Handler(BaseHTTPRequestHandler):
    def __init__(self, owner: OneksServer, *arguments: Any) -> None:
        self.owner = owner
        super().__init__(*arguments)

    def log_message(self, format: str, *args: Any) -> None:
        """Tests read `OneksServer.requests` instead."""

    def _serve(self) -> None:
        credentials = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        user, _colon, password = credentials.partition(":")
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        request = Request(user, self.command, self.path.removeprefix("/api/v1"), body)
        self.owner.requests.append(request)
        fault = self.owner.before(request) if self.owner.before else None
        if password != self.owner.box.password:
            self._send(401, "Invalid credentials")
        elif fault is Fault.HTTP_502:
            self._send(502, "Bad Gateway")
        elif fault is not Fault.RESET:
            try:
                status, reply = 200, self.owner.call(request.method, request.path, body, user)
            except Rejection as refusal:
                status, reply = refusal.status, {"err_code": refusal.status, "message": refusal.message}
            if fault is not Fault.LOST_REPLY:
                self._send(status, "" if reply is None else json.dumps(reply))

    do_GET = do_POST = do_DELETE = _serve

    def _send(self, status: int, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())
