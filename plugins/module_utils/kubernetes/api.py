"""The few calls that the collection makes to the Kubernetes API."""

from __future__ import annotations

import base64
import http.client
import json
import socket
import ssl
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any
from urllib.parse import urlencode, urlsplit

from .. import limits
from ..errors import OneksError
from ..waiter import Look, with_retries
from .credentials import Kubeconfig

Object = dict[str, Any]

_ATTEMPTS_AFTER_TIMEOUTS = 3
_PAGE = 250


class ApiError(OneksError):
    def __init__(self, message: str, status: int = 0, causes: Collection[str] = ()) -> None:
        super().__init__(message)
        self.status = status  # 0 where there was no answer.
        self.causes = causes  # Kubernetes' own codes, such as NamespaceTerminating.

    @property
    def may_pass(self) -> bool:
        """Whether to try again. A server whose etcd has stopped still takes connections, and answers 500 or nothing."""
        return self.status in (0, 429, 500, 502, 503, 504)


class Api:
    """Every call here may be made twice, so all are retried: the router needs a moment to drop a dead server."""

    def __init__(self, kubeconfig: Kubeconfig, timeout: float) -> None:
        self.kubeconfig, self._timeout = kubeconfig, timeout
        self._tls = _context(kubeconfig)
        self._opener = urllib.request.build_opener(urllib.request.HTTPSHandler(context=self._tls))

    def knock(self) -> Sequence[str]:
        """One read, which is not repeated. As a look, it finds nothing to wait for, or raises."""
        self._attempt("GET", "/api/v1/nodes?limit=1", None, "")
        return []

    def accepts_us(self) -> bool:
        try:
            self.knock()
        except ApiError as error:
            return error.status == http.HTTPStatus.TOO_MANY_REQUESTS  # It says so only to a client that it knows.
        return True

    def served_certificate(self) -> bytes | None:
        """The API's certificate, in DER. None where the API is reached only through a proxy."""
        url = urlsplit(self.kubeconfig.server)
        with (
            suppress(OSError),
            socket.create_connection((url.hostname, url.port), self._timeout) as plain,
            self._tls.wrap_socket(plain, server_hostname=url.hostname) as secured,
        ):
            return secured.getpeercert(binary_form=True)
        return None

    def get(self, path: str) -> Object | None:
        return self._unless_missing("GET", path)

    def items(self, path: str, **query: str) -> list[Object]:
        found: list[Object] = []
        while True:
            page = self._call("GET", f"{path}?{urlencode({**query, 'limit': _PAGE})}")
            found += page.get("items") or []
            if not (token := page.get("metadata", {}).get("continue")):
                return found
            query["continue"] = token

    def create(self, path: str, body: Object) -> None:
        self._unless_missing("POST", path, body, "application/json")

    def patch(self, path: str, body: Object) -> None:
        self._unless_missing("PATCH", path, body, "application/merge-patch+json")

    def apply(self, path: str, body: Object) -> None:
        query = urlencode({"fieldManager": "oneks.cluster", "force": "true", "fieldValidation": "Strict"})
        self._call("PATCH", f"{path}?{query}", body, "application/apply-patch+yaml")

    def delete(self, path: str) -> None:
        self._unless_missing("DELETE", path)

    def _unless_missing(self, method: str, path: str, body: Object | None = None, kind: str = "") -> Object | None:
        try:
            return self._call(method, path, body, kind)
        except ApiError as error:
            if error.status != http.HTTPStatus.NOT_FOUND:
                raise
        return None

    def _call(self, method: str, path: str, body: Object | None = None, kind: str = "") -> Object:
        def may_pass(error: OneksError) -> bool:
            if not isinstance(error, ApiError):
                return False
            # To an eviction, this status is the answer of a disruption budget.
            is_an_answer = method == "POST" and error.status == http.HTTPStatus.TOO_MANY_REQUESTS
            return error.may_pass and not is_an_answer

        return with_retries(
            partial(self._attempt, method, path, body, kind),
            may_pass,
            time.monotonic() + self._timeout,
            _ATTEMPTS_AFTER_TIMEOUTS,
        )

    def _attempt(self, method: str, path: str, body: Object | None, kind: str) -> Object:
        server = self.kubeconfig.server
        headers = {"Accept": "application/json", **({"Content-Type": kind} if kind else {})}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(server + path, data, headers, method=method)
        try:
            with self._opener.open(request, timeout=self._timeout) as response:
                return dict(json.loads(response.read(limits.REPLY_BYTES)))
        except urllib.error.HTTPError as error:
            with error:
                reason, causes = _reason(error)
                raise ApiError(f"Kubernetes at {server} refused: {reason}", error.code, causes) from None
        except (OSError, http.client.HTTPException, ValueError, TypeError) as error:
            cause = getattr(error, "reason", error)
            said = getattr(cause, "verify_message", None) or getattr(cause, "strerror", None) or cause
            raise ApiError(f"Kubernetes at {server} does not answer: {str(said).rstrip('.')}.") from None


def _reason(error: urllib.error.HTTPError) -> tuple[str, list[str]]:
    """Why Kubernetes refused, in words and as its own codes."""
    try:
        status = json.loads(error.read(limits.TEXT_CHARACTERS))
        causes = (status.get("details") or {}).get("causes") or []
        sentences = (status["message"], *(cause["message"] for cause in causes))
        return " ".join(f"{part.rstrip('.')}." for part in sentences), [cause.get("reason", "") for cause in causes]
    except (OSError, http.client.HTTPException, ValueError, LookupError, TypeError, AttributeError):
        return f"HTTP {error.code}.", []


def outlasting_outages(look: Look) -> Look:
    """The same look, for which an API that is down for a moment is one more thing to wait for."""

    def outstanding() -> Sequence[str]:
        try:
            return look()
        except ApiError as error:
            if not error.may_pass:
                raise
            return [str(error).rstrip(".")]

    return outstanding


@lru_cache(maxsize=4)  # A run makes a new client for each look, and the key must go through a file.
def _context(kubeconfig: Kubeconfig) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context.load_verify_locations(cadata=base64.b64decode(kubeconfig.authority).decode())
        with tempfile.NamedTemporaryFile() as file:  # The ssl module takes a key from a file only.
            file.write(base64.b64decode(kubeconfig.certificate) + b"\n" + base64.b64decode(kubeconfig.key))
            file.flush()
            context.load_cert_chain(file.name)
    except (ssl.SSLError, ValueError):
        raise ApiError("The kubeconfig's certificates cannot be read.") from None
    return context
