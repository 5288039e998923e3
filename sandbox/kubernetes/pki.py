"""A certificate authority that lives for one sandbox."""

import datetime
import ipaddress
from collections.abc import Sequence
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

_PEM = serialization.Encoding.PEM


class Authority:
    days = 365  # For which a certificate lasts, as RKE2's do.

    def __init__(self, folder: Path) -> None:
        self.folder, self._key = folder, ec.generate_private_key(ec.SECP256R1())
        folder.mkdir(parents=True, exist_ok=True)
        self._name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "sandbox authority")])
        usage = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        self.path = folder / "ca.pem"
        self.path.write_bytes(self._signed(self._name, self._key, [x509.BasicConstraints(True, None), usage]))

    def issue(self, name: str, address: str | None = None, organisation: str = "system:masters") -> tuple[Path, Path]:
        """The paths of a certificate and its key."""
        key = ec.generate_private_key(ec.SECP256R1())
        parts = {NameOID.COMMON_NAME: name, NameOID.ORGANIZATION_NAME: organisation}
        subject = x509.Name([x509.NameAttribute(*part) for part in parts.items()])
        names = [x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])] if address else []
        paths = self.folder / f"{name}.pem", self.folder / f"{name}.key"
        paths[0].write_bytes(self._signed(subject, key, names))
        paths[1].write_bytes(
            key.private_bytes(_PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())
        )
        return paths

    def _signed(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, extensions: Sequence[x509.ExtensionType]
    ) -> bytes:
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        builder = x509.CertificateBuilder(
            self._name, subject, key.public_key(), x509.random_serial_number(), now - day, now + self.days * day
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=True)
        builder = builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        return builder.add_extension(signer, critical=False).sign(self._key, hashes.SHA256()).public_bytes(_PEM)
