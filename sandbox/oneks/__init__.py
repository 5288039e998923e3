"""A stand-in for the stock OneKS server: its REST API, its documents, and the machines that are made for it."""

from .server import OneksServer, Request

__all__ = ["OneksServer", "Request"]
