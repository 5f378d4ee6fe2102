"""Picks the storage for a path by its scheme."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from partitioners.errors import UsageError
from partitioners.storage.base import Location
from partitioners.storage.local import LocalStorage

# Hadoop takes a path's characters as they are, so `?`, `#` and `%` are not URL syntax here.
_URI = re.compile(r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*):(?://(?P<authority>[^/]*)|(?=/))(?P<path>.*)", re.DOTALL)


def locate(text: str, hadoop: Mapping[str, str]) -> Location:
    """The location that a user's path names. `hadoop` holds Hadoop's resolved settings."""
    if not text:
        raise UsageError("A path is empty. Check the variable that should hold it.")
    uri = _URI.fullmatch(text)
    if uri and uri["scheme"].lower() != "file":
        raise UsageError(f"Cannot open {text}: the scheme {uri['scheme']} is not supported.")
    return Location(LocalStorage(), os.path.abspath(uri["path"] if uri else text))
