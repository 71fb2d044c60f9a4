"""A typed client for the HTTP API."""

from service.client.client import Client, ServerError
from service.client.tables import Stored

__all__ = ["Client", "ServerError", "Stored"]
