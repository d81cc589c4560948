"""The versions of the saved-agent JSON: parsing, and migration to the current version."""

import json
from typing import Any

from banditstats.errors import InputError

FORMAT = "banditstats.agent"
VERSION = 3
_MAX_JSON_DEPTH = 32

type JsonObject = dict[str, Any]


def _parse_json(text: str | bytes) -> JsonObject:
    """Parse `text`, and reject nesting that would overflow the stack of the code that reads the result."""
    message = f"The JSON is nested more than {_MAX_JSON_DEPTH} levels deep, so it is not a saved agent."
    try:
        document: JsonObject = json.loads(text)
    except RecursionError:
        raise InputError(message) from None
    nodes = [document]
    for _ in range(_MAX_JSON_DEPTH + 1):
        containers = [node for node in nodes if isinstance(node, list | dict)]
        if not containers:
            return document
        nodes = [*(node.values() if isinstance(node, dict) else node) for node in containers]
    raise InputError(message)


def _migrate_version_1(document: JsonObject) -> JsonObject:
    """Version 1 had one memory slot per arm, and no run memory, elimination, window or context."""
    zeros = [0.0] * len(document["arms"])
    arm_memory = [[value] for value in document["by_arm"]["memory"]]
    overall_defaults = {"memory": [0.0], "mass": 0.0, "explore": 0.0, "lessons": 0, "residual": 0.0}
    return document | {
        "version": 2,
        "values": document["arms"],
        "rewards": None,
        "by_arm": document["by_arm"] | {"memory": arm_memory, "off": zeros, "weight": zeros},
        "overall": document["overall"] | overall_defaults,
        "window": {"arm": [], "reward": []},
        "models": None,
        "waiting": [[*entry, None] for entry in document["waiting"]],
    }


def _migrate_version_2(document: JsonObject) -> JsonObject:
    """Append the step to each pending decision. In version 2 the id was the step."""
    return document | {"version": 3, "waiting": [[*entry, entry[0]] for entry in document["waiting"]]}


def parse_document(text: str | bytes) -> JsonObject:
    """Return a saved agent of any supported version as a document of the current version."""
    document = _parse_json(text)
    if document["format"] != FORMAT or document["version"] not in range(1, VERSION + 1):
        raise InputError(
            f"This is {document['format']} version {document['version']}, but only {FORMAT} up to version"
            f" {VERSION} can be read. Upgrade banditstats."
        )
    if document["version"] == 1:
        document = _migrate_version_1(document)
    if document["version"] == 2:
        document = _migrate_version_2(document)
    return document
