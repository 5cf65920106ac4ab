"""The JSON Schemas of reports and of known-issue files."""

from __future__ import annotations

from typing import Any

import msgspec

from opcheck.report.known.file import EXPECTABLE, KEYS, SELECTORS
from opcheck.report.model import REGIONS, SCHEMA_VERSION, Report

_DIALECT = "https://json-schema.org/draft/2020-12/schema"


def report_schema() -> dict[str, Any]:
    """Unknown fields are allowed: a later opcheck may add some within one schema version."""
    definitions = msgspec.json.schema(Report)["$defs"]
    report = definitions.pop("Report")
    report["properties"]["schema_version"] = {"const": SCHEMA_VERSION}
    return {"$schema": _DIALECT, **report, "title": "opcheck report", "$defs": definitions}


def known_schema() -> dict[str, Any]:
    word = {"type": "string", "pattern": r"\S"}
    shapes = {
        "status": _one_or_more({"enum": list(EXPECTABLE)}),
        "regions": _one_or_more({"enum": list(REGIONS)}),
        "max_error": _by_region({"type": "number", "minimum": 0}),
        "max_share": _by_region({"type": "number", "minimum": 0, "maximum": 1}),
        "max_non_finite": _by_region({"type": "number", "minimum": 0, "maximum": 1}),
        "reason": word,
        "ticket": {"type": ["string", "number", "boolean"]},
        "versions": {"type": "object", "additionalProperties": word},
    }
    return {
        "$schema": _DIALECT,
        "title": "opcheck known issues",
        "type": ["array", "null"],
        "items": {
            "type": "object",
            "properties": {
                key: {"description": meaning, **shapes.get(key, _one_or_more(word))}
                for key, meaning in KEYS.items()
            },
            "required": ["status", "reason"],
            "anyOf": [{"required": [key]} for key in SELECTORS],
            "additionalProperties": False,
        },
    }


def _by_region(number: dict[str, Any]) -> dict[str, Any]:
    cap = {"anyOf": [number, {"type": "string", "pattern": r"^[0-9.eE+-]+ ?%?$"}]}
    each = {"type": "object", "propertyNames": {"enum": list(REGIONS)}, "additionalProperties": cap}
    return {"anyOf": [cap, each]}


def _one_or_more(item: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [item, {"type": "array", "items": item, "minItems": 1}]}
