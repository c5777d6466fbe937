"""The JSON Schemas of what the HTTP routes take and give. They describe; the routes do their own checking."""

from typing import Any

Schema = dict[str, Any]

TEXT: Schema = {"type": "string"}
FLAG: Schema = {"type": "boolean"}
NATURAL: Schema = {"type": "integer", "minimum": 0}
SECONDS: Schema = {"type": "number", "minimum": 0}


def ref(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def array(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def record(*optional: str, **members: Schema) -> Schema:
    required = [name for name in members if name not in optional]
    return {"type": "object", "properties": members, "required": required, "additionalProperties": False}


def _about(description: str, *choices: Schema) -> Schema:
    return {"description": description} | (choices[0] if len(choices) == 1 else {"anyOf": list(choices)})


_VALUES = {"type": "object", "additionalProperties": ref("Value")}

NAMED: dict[str, Schema] = {
    "Value": {"description": 'Any JSON. What JSON lacks is an object with one $ key, such as {"$decimal": "1.10"}.'},
    "Tuple": array(ref("Value")) | {"minItems": 1},
    "Space": TEXT | {"pattern": r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,199}(\.dead)?$"},
    "Match": record(tuple=ref("Tuple"), bindings=_VALUES),
    "Groups": record(groups=array(array(ref("Space")))),
    "Problem": record(title=TEXT, status={"type": "integer"}, detail=TEXT, code=TEXT),
}

MEMBERS: dict[str, Schema] = {
    "tuple": _about("The fields, or the tuple as text in the notation.", ref("Tuple"), TEXT),
    "template": _about('A template in the notation, such as ("job", ?n:int).', TEXT),
    "replace": _about("Remove the matches of this template, in the same step.", TEXT),
    "unless": _about("Add nothing if this template has a match.", TEXT),
    "where": _about("A guard on the template.", TEXT, record(selector=TEXT), record(siena=TEXT)),
    "params": _about("Values for the bare names in the notation and the guard.", _VALUES),
    "to": _about("Notify only the subscriptions with these names.", TEXT, array(TEXT)),
    "timeout": _about("Seconds to wait. By default for ever.", SECONDS),
    "order_by": _about("A formal's name, with - before it for the highest value.", TEXT),
    "state": _about("Which tuples count. By default the visible.", {"enum": ["visible", "held", "delayed", "any"]}),
    "ttl": _about("Seconds until the tuple expires.", SECONDS),
    "delay": _about("Seconds until the tuple is visible.", SECONDS),
    "once": _about("A key that admits only its first tuple. With true, the tuple is its own key.", ref("Value")),
    "once_for": _about("Seconds for which that key is remembered.", SECONDS),
    "attempts": _about("How often a failing call is tried.", NATURAL),
}
"""Of the actions' bodies."""

ANSWERS: dict[str, Schema] = {
    "out": record(added=FLAG),
    "publish": record(published=FLAG),
    "take": ref("Match"),
    "read": ref("Match"),
    "count": record(count=NATURAL),
    "eval": record(id=TEXT),
}
"""By the actions' operations."""

PARAMETERS: dict[str, Schema] = {
    "space": ref("Space"),
    "tunnel": _about("Chosen at random by the client.", TEXT | {"pattern": r"^\w{16,64}$"}),
    "number": _about("The request's place in its tunnel.", NATURAL),
    "template": MEMBERS["template"],
    "where": _about("A guard on the template.", TEXT),
    "selector": _about("A guard, as a message selector.", TEXT),
    "siena": _about("A guard, as a Siena filter.", TEXT),
    "params": _about("A JSON map of values for the template and the guard.", TEXT),
    "on": _about("Some of out, in and expire, with commas between. By default out.", TEXT),
    "existing": _about("Begin with the tuples already there.", FLAG),
    "name": _about("The name by which a publisher can address this subscription.", TEXT),
    "queue": _about("Subscriptions with the same queue share the events.", TEXT),
    "buffer": _about("How many events the reader may be behind.", NATURAL | {"minimum": 1}),
    "by": _about("Keep the guard's history for each value of this formal.", TEXT),
    "Idempotency-Key": _about("A repeat with the same key gets the first answer, and has no second effect.", TEXT),
}
"""In paths, queries and headers."""
