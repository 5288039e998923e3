"""Two Kubernetes APIs on loopback with one interface: a small imitation, and the real programs."""

import base64
import copy
import json
import re
import socket
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from plugins.module_utils.kubernetes.api import Api, ApiError
from plugins.module_utils.kubernetes.kubeconfig import Kubeconfig

from .pki import Authority


class Endpoint:
    """Serves at `address`, port 6443, as the router would."""

    def __init__(self, folder, address):
        self.folder, self.address, self.authority = folder, address, Authority(folder)
        self.server_files = self.authority.issue("server", address)
        files = self.authority.path, *self.authority.issue("admin")
        self.kubeconfig = Kubeconfig(
            f"https://{address}:6443", *(base64.b64encode(f.read_bytes()).decode() for f in files)
        )
        self.api = Api(self.kubeconfig, 20)

    def nodes(self):
        return {node["metadata"]["name"]: node for node in self.api.items("/api/v1/nodes")}

    def register(self, name, labels, taints=(), annotations=None, ready=True):
        """As a kubelet does."""
        metadata = {"name": name, "labels": labels, "annotations": annotations or {}}
        self.api.create("/api/v1/nodes", {"metadata": metadata, "spec": {"taints": list(taints)}})
        self.set_ready(name, ready)

    def set_ready(self, name, ready):
        room = {"cpu": "2", "memory": "4Gi", "pods": "110"}
        conditions = [{"type": "Ready", "status": str(ready)}]
        self.api.patch(
            f"/api/v1/nodes/{name}/status",
            {"status": {"conditions": conditions, "allocatable": room, "capacity": room}},
        )


class ImitationKubernetes(Endpoint):
    """Stores objects by path. `refuse(method, path)` may return a status to answer with."""

    def __enter__(self):
        self.objects, self.refuse, self._lock = {}, lambda *_: None, threading.Lock()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*self.server_files)
        context.load_verify_locations(self.authority.path)
        context.verify_mode = ssl.CERT_REQUIRED
        self._server = ThreadingHTTPServer((self.address, 6443), _Handler, bind_and_activate=False)
        self._server.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._server.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._server.socket.bind((self.address, 6443))  # HTTPServer would also look the address up in DNS.
        self._server.server_activate()
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self._server.answer = self._answer
        self.api._attempt = self._answer_directly  # The test's own calls are spared TLS.
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def _answer_directly(self, method, url, body, _kind):
        status, reply = self._answer(method, url, copy.deepcopy(body))
        if status >= 400:
            raise ApiError(reply["message"], status)
        return reply

    def _answer(self, method, url, body):
        path, query = urlsplit(url).path.removesuffix("/status"), parse_qs(urlsplit(url).query)
        if status := self.refuse(method, path):
            return status, {"message": "Cannot evict pod as it would violate the pod's disruption budget."}
        with self._lock:
            if path.endswith("/eviction"):
                return 201, self.objects.pop(path.removesuffix("/eviction"), {})
            if method == "GET" and "limit" in query:
                return 200, {"items": self._listed(path, query)}
            if method == "POST":
                path += f"/{body['metadata']['name']}"
            if method == "POST" or "fieldManager" in query:
                self.objects.setdefault(path, {})
            if path not in self.objects:
                return 404, {"message": "not found"}
            if method == "DELETE":
                return 200, self.objects.pop(path)
            if body:
                version = str(int(self.objects[path].get("metadata", {}).get("resourceVersion", 0)) + 1)
                self.objects[path] = _merged(
                    _merged(self.objects[path], body), {"metadata": {"resourceVersion": version}}
                )
            return 200, self.objects[path]

    def _listed(self, path, query):
        found = [
            item
            for key, item in self.objects.items()
            if re.sub(r"/namespaces/[^/]+(?=/pods)", "", key).startswith(path + "/")
        ]
        node = query.get("fieldSelector", [""])[0].partition("=")[2]
        return [item for item in found if not node or item["spec"]["nodeName"] == node]


def _merged(old, patch):
    if not isinstance(patch, dict):
        return patch
    merged = {**(old if isinstance(old, dict) else {})}
    for key, value in patch.items():
        merged[key] = _merged(merged.get(key), value)
    return {key: value for key, value in merged.items() if value is not None}


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        status, reply = self.server.answer(self.command, self.path, body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


class RealKubernetes(Endpoint):
    """etcd, kube-apiserver and kube-scheduler, from PATH. There is no kubelet and no controller."""

    def __enter__(self):
        self._processes, folder, etcd = [], self.folder, f"http://{self.address}"
        certificate, key = self.server_files
        (folder / "kubeconfig").write_text(self.kubeconfig.text("test"))
        try:
            self._start(
                "etcd",
                f"--data-dir={folder}/etcd",
                "--unsafe-no-fsync",
                *(f"--{option}-client-urls={etcd}:2379" for option in ("listen", "advertise")),
                *(f"--{option}-peer-urls={etcd}:2380" for option in ("listen", "initial-advertise")),
                f"--initial-cluster=default={etcd}:2380",
            )
            self._start(
                "kube-apiserver",
                f"--etcd-servers={etcd}:2379",
                *(f"--{option}-address={self.address}" for option in ("bind", "advertise")),
                "--endpoint-reconciler-type=none",
                f"--tls-cert-file={certificate}",
                *(
                    f"--{option}-file={key}"
                    for option in ("tls-private-key", "service-account-key", "service-account-signing-key")
                ),
                f"--client-ca-file={self.authority.path}",
                "--service-account-issuer=test",
                "--service-cluster-ip-range=10.43.0.0/16",
                "--authorization-mode=RBAC",
                # These two count on controllers.
                "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            )
            until(lambda: self.api.accepts_us() and self.api.get("/api/v1/namespaces/default"), 120)
            self._start(
                "kube-scheduler", f"--kubeconfig={folder}/kubeconfig", "--secure-port=0", "--leader-elect=false"
            )
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in reversed(self._processes):
            process.kill()
            process.wait()

    def _start(self, *command):
        with (self.folder / f"{command[0]}.log").open("w") as log:
            self._processes.append(subprocess.Popen(command, stdout=log, stderr=log))


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.02)
    return result
