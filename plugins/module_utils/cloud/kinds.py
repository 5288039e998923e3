"""The kinds of object that the collection changes, as OpenNebula's API spells them."""

from __future__ import annotations

VM, ROUTER, TEMPLATE, VM_GROUP, DOCUMENT, IMAGE, NETWORK = (
    "vm",
    "vrouter",
    "template",
    "vmgroup",
    "document",
    "image",
    "vn",
)
