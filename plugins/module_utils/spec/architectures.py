"""The architectures, by the names that OpenNebula's hosts report."""

from __future__ import annotations

X86, ARM = "x86_64", "aarch64"
OTHER_NAMES = {"amd64": X86, "x86-64": X86, "arm64": ARM}


def architecture_named(word: str) -> str:
    return OTHER_NAMES.get(word.lower(), word.lower())
