"""Reads what Spark did from its event log."""

from __future__ import annotations

import json
from collections import Counter
from pathlib import Path
from typing import Any


def logging_events(folder: Path) -> list[str]:
    """The options that make Spark write a plain log into the folder."""
    settings = ["enabled=true", f"dir={folder.as_uri()}", "compress=false", "rolling.enabled=false"]
    return [word for setting in settings for word in ("--conf", f"spark.eventLog.{setting}")]


def events(folder: Path, kind: str) -> list[dict[str, Any]]:
    lines = [json.loads(line) for file in folder.glob("application_*") for line in file.read_text().splitlines()]
    return [line for line in lines if line["Event"] == f"SparkListener{kind}"]


def map_localities(folder: Path) -> Counter[str]:
    """How many of a sort's map tasks ran at each distance from their input."""
    ended = events(folder, "TaskEnd")
    return Counter(event["Task Info"]["Locality"] for event in ended if event["Task Type"] == "ShuffleMapTask")
