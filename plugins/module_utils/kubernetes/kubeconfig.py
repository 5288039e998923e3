"""The administrator's credentials, as RKE2 writes them and as the user gets them."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import MissingLibrary, OneksError
from .private_file import real_path, unwritable_folder, write_privately

try:
    import yaml
except ImportError:
    HAS_YAML = False
else:
    HAS_YAML = True


@dataclass(frozen=True)
class Kubeconfig:
    """The three credentials are PEM, in base64."""

    server: str
    authority: str = field(repr=False)
    certificate: str = field(repr=False)
    key: str = field(repr=False)
    token: str = field(default="", repr=False)  # In place of all three, as the stock server's test mode has it.

    @classmethod
    def parse(cls, text: str) -> Kubeconfig | None:
        try:
            document = _loaded(text)
            cluster, user = document["clusters"][0]["cluster"], document["users"][0]["user"]
            if "token" in user and cluster["insecure-skip-tls-verify"] is True:
                return cls(str(cluster["server"]), "", "", "", str(user["token"]))
            values = cluster["server"], cluster["certificate-authority-data"]
            return cls(*map(str, (*values, user["client-certificate-data"], user["client-key-data"])))
        except (LookupError, TypeError):
            return None

    def text(self, name: str) -> str:
        user = {"client-certificate-data": self.certificate, "client-key-data": self.key}
        cluster: dict[str, object] = {"server": self.server, "certificate-authority-data": self.authority}
        if self.token:
            user, cluster = {"token": self.token}, {"server": self.server, "insecure-skip-tls-verify": True}
        document = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        }
        return as_yaml([document])


@dataclass(frozen=True)
class KubeconfigFile:
    path: Path
    name: str

    @classmethod
    def at(cls, path: str, name: str) -> KubeconfigFile:
        return cls(real_path(path), name)

    def read(self) -> Kubeconfig | None:
        """Refuses a file that holds anything else, so that a path such as ~/.kube/config costs nobody their work."""
        try:
            text = self.path.read_text(encoding="utf-8", errors="replace")
        except FileNotFoundError:
            return None
        except OSError as error:
            raise OneksError(f"The kubeconfig {self.path} cannot be read: {error.strerror}.") from None
        kubeconfig = Kubeconfig.parse(text)
        if text.strip() and (kubeconfig is None or [c.get("name") for c in _loaded(text)["clusters"]] != [self.name]):
            raise OneksError(
                f"{self.path} holds more than the kubeconfig of {self.name}, so it will not be overwritten."
            )
        return kubeconfig

    def obstacle(self) -> str | None:
        """Why it could not be written, if that can be seen beforehand."""
        try:
            if self.read():
                return None
        except OneksError as error:
            return str(error)
        folder = unwritable_folder(self.path)
        return f"The kubeconfig cannot be written: {folder} is not writable." if folder else None

    def holds(self, kubeconfig: Kubeconfig) -> bool:
        return self.read() == kubeconfig and self.path.stat().st_mode & 0o777 == 0o600

    def write(self, kubeconfig: Kubeconfig) -> None:
        try:
            write_privately(self.path, kubeconfig.text(self.name))
        except OSError as error:
            raise OneksError(f"The kubeconfig {self.path} cannot be written: {error.strerror}.") from None


def as_yaml(documents: list[dict[str, Any]]) -> str:
    if not HAS_YAML:
        raise MissingLibrary("PyYAML")
    return str(yaml.safe_dump_all(documents, sort_keys=False, width=2**31))


def _loaded(text: str) -> Any:
    if not HAS_YAML:
        raise MissingLibrary("PyYAML")
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError:
        return None
