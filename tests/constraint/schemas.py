"""Schemas as people write them, random ones, and a strict judge of JSON text."""

import json

from jsonschema import Draft7Validator, Draft202012Validator, validators
from referencing import Registry


def record(optional=None, **required):
    properties = required | (optional or {})
    return {"type": "object", "properties": properties, "required": list(required)}


def closed(optional=None, **required):
    return record(optional, **required) | {"additionalProperties": False}


def text(least=0, most=12):
    return {"type": "string", "minLength": least, "maxLength": most}


def array(items, least=0, most=3):
    return {"type": "array", "items": items, "minItems": least, "maxItems": most}


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


def either(*branches):
    return {"anyOf": list(branches)}


NULL, BOOLEAN, INTEGER, NUMBER, STRING = (
    {"type": name} for name in ("null", "boolean", "integer", "number", "string")
)
AWKWARD = ["", "a b", 'q"&', "a:b", "水", "a", "ab", "\\", "x=", "1", "null", "😀"]
TEXTS = [*AWKWARD, "None", "</parameter>", "a\n</function>\n", "\n", '"hi"', " 2", "[1]", "{", "\0"]
PATTERNS = ["a", "^a", "b$", "^.?$", r"^\w+$", r"\s", "^[^a]{2,3}$", r"^(a|b)\1", "^(?!a)"]

WRITTEN = [
    {},
    NULL,
    BOOLEAN,
    INTEGER,
    NUMBER,
    STRING,
    {"type": "object"},
    {"type": "array"},
    {"type": ["string", "null"], "maxLength": 5},
    {"type": ["integer", "boolean"], "minimum": 0},
    text(0, 0),
    text(1, 1),
    text(7, 7),
    text(40, 60),
    STRING | {"minLength": 3},
    INTEGER | {"minimum": 1, "maximum": 5},
    INTEGER | {"minimum": -1000, "maximum": -990},
    INTEGER | {"exclusiveMinimum": 99, "exclusiveMaximum": 101},
    INTEGER | {"minimum": 0.5, "maximum": 2.5},
    INTEGER | {"minimum": 2**63 - 2, "maximum": 2**63 - 1},
    INTEGER | {"exclusiveMaximum": 0},
    NUMBER | {"minimum": 0, "maximum": 1},
    NUMBER | {"exclusiveMinimum": 0, "exclusiveMaximum": 1e-9},
    NUMBER | {"minimum": -90, "maximum": 90},
    NUMBER | {"exclusiveMinimum": 0.1, "exclusiveMaximum": 0.1 + 0.2},
    NUMBER | {"minimum": 6.02e23},
    NUMBER | {"minimum": -2.5, "maximum": -2.5},
    {"enum": ["red", "green", "greenish"]},
    {"enum": [1, 1.5, 15, None, True, "1", [], {"a": [1]}]},
    {"enum": TEXTS},
    {"enum": list(range(1000)), "minimum": 990},
    {"const": {"b": 'é\n"', "a": [0.5, None]}},
    array(INTEGER),
    array(BOOLEAN, 5, 5),
    array(array(NUMBER | {"maximum": 0}, 1, 2), 2, 2),
    {"type": "array", "prefixItems": [text(), INTEGER], "items": False, "minItems": 2},
    {"type": "array", "items": {"enum": ["x", "y"]}},
    closed(),
    closed(name=text(1), age=INTEGER | {"minimum": 0, "maximum": 130}),
    record({"note": text(), "tags": array(text())}, id=INTEGER),
    record(dict.fromkeys(AWKWARD, BOOLEAN)),
    closed(**dict.fromkeys(AWKWARD, NULL)),
    record({"a": NULL, "b": NULL, "c": NULL}) | {"minProperties": 2, "maxProperties": 2},
    record(a=NULL) | {"additionalProperties": INTEGER, "maxProperties": 3},
    {"type": "object", "required": ["x"], "additionalProperties": BOOLEAN, "maxProperties": 1},
    closed(steps=array(closed(why=text(), result=NUMBER), 1), answer=text()),
    closed(address=either(closed(city=text(), zip=text(5, 5)), NULL)),
    either(text(0, 2), text(6, 8), INTEGER | {"minimum": 10}),
    either(
        closed(kind={"const": "cat"}, lives=INTEGER), closed(kind={"const": "car"}, old=BOOLEAN)
    ),
    {"oneOf": [closed(op={"const": "add"}, n=INTEGER), closed(op={"enum": ["get", "pop"]}), NULL]},
    record({"a": NULL, "b": BOOLEAN}) | either({"required": ["a"]}, {"required": ["b"]}),
    {"allOf": [record(a=INTEGER | {"minimum": 3}), record(a={"maximum": 4}, b=NULL)]},
    closed(value=INTEGER, next=either({"$ref": "#"}, NULL)),
    closed(name=text(0, 3), children=array({"$ref": "#"}, 0, 2)),
    ref("sum") | {"$defs": {"sum": either(INTEGER, closed(left=ref("sum"), right=ref("sum")))}},
    ref("a") | {"$defs": {"a": record({"b": ref("b")}), "b": array(ref("a"), 1, 2)}},
    closed(p=ref("point"), q=ref("point") | {"description": "d"})
    | {"$defs": {"point": array(NUMBER | {"minimum": -1, "maximum": 1}, 2, 2)}},
    *(STRING | {"format": name} for name in ("date", "time", "date-time", "uuid", "ipv4", "ipv6")),
    closed(sku=STRING | {"pattern": r"^[A-Z]{3}-\d{2,4}$"}, n=INTEGER | {"multipleOf": 7}),
    array({"enum": ["x", "xy", 1]}, 3, 3) | {"uniqueItems": True},
    closed() | {"patternProperties": {"^[ab]{1,2}$": BOOLEAN}, "minProperties": 2},
    ref("word") | {"maxLength": 2, "$defs": {"word": text(2, 9)}},
]


def random_value(rng, depth=1):
    kinds = [lambda: rng.choice(TEXTS), lambda: rng.choice([None, True, False, 0, 1, -2.5, 12])]
    if depth:
        kinds.append(lambda: [random_value(rng, depth - 1) for _ in range(rng.randrange(3))])
        kinds.append(lambda: {key: random_value(rng, 0) for key in rng.sample(AWKWARD, 2)})
    return rng.choice(kinds)()


def random_schema(rng, depth, nested=False, further=False):
    """Any mixture of keywords, which may clash. Only a nested schema refers to the root.

    `further` adds those of which the library finds only some of the valid values.
    """

    def inner():
        return random_schema(rng, depth - 1, True, further)

    def same():
        return random_schema(rng, depth - 1, nested, further)

    def branches():
        return [same() for _ in range(rng.randint(1, 3))]

    def count():
        return rng.randrange(4)

    def bound():
        return rng.choice([-10, -1, -0.25, 0, 0.1, 1, 2.5, 12, 1e21])

    types = ["null", "boolean", "integer", "number", "string", "array", "object"]
    makers = {"enum": lambda: [random_value(rng) for _ in range(5)]}
    makers |= dict.fromkeys(["minLength", "maxLength", "minItems", "maxItems"], count)
    makers |= dict.fromkeys(["minProperties", "maxProperties"], count)
    makers |= dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], bound)
    makers["required"] = lambda: rng.sample(AWKWARD[:6], 2)
    if depth > 0:
        makers |= dict.fromkeys(["items", "additionalProperties"], inner)
        makers |= dict.fromkeys(["anyOf", "allOf", "oneOf"], branches)
        makers["prefixItems"] = lambda: [inner(), inner()]
    if further:
        makers["pattern"] = lambda: rng.choice(PATTERNS)
        makers["format"] = lambda: rng.choice(["date", "ipv4", "email"])
        makers["multipleOf"] = lambda: rng.choice([2, 3, 0.5, 0.1])
        makers["uniqueItems"] = lambda: True
        makers["dependentRequired"] = lambda: {rng.choice(AWKWARD[:6]): makers["required"]()}
    if further and depth > 0:
        makers |= dict.fromkeys(["contains", "propertyNames"], inner)
        makers |= dict.fromkeys(["unevaluatedItems", "unevaluatedProperties"], inner)
        makers["not"] = same
        makers["patternProperties"] = lambda: {key: inner() for key in rng.sample(PATTERNS, 2)}
    if rng.random() < 0.15:
        rare = [True, False, {"const": random_value(rng)}, *([{"$ref": "#"}] * 2 * nested)]
        return rng.choice(rare)
    schema = {key: makers[key]() for key in rng.sample(sorted(makers), rng.randrange(5))}
    if rng.random() < 0.7:
        schema["type"] = rng.sample(types, rng.randint(1, 3))
    if depth > 0 and rng.random() < 0.4:
        schema["properties"] = {key: inner() for key in rng.sample(AWKWARD[:6], 3)}
    if further and depth > 0 and rng.random() < 0.15:
        schema |= {"if": same(), "then": same(), "else": same()}
    return schema


def without_duplicates(pairs):
    assert len(dict(pairs)) == len(pairs), f"a key comes twice in {pairs}"
    return dict(pairs)


def errors_of(source, schema, draft=Draft7Validator):
    """By the draft that the schema names, or else `draft`, with every format checked."""
    value = json.loads(source, object_pairs_hook=without_duplicates)
    json.dumps(value, ensure_ascii=False, allow_nan=False).encode()  # no lone surrogates
    validator = validators.validator_for(schema, draft)(
        schema, format_checker=Draft202012Validator.FORMAT_CHECKER, registry=Registry()
    )
    return [f"{e.json_path}: {e.validator}: {e.message}" for e in validator.iter_errors(value)]


def assert_valid(source, schema):
    errors = errors_of(source, schema, Draft202012Validator)
    assert not errors, f"{source!r} against {json.dumps(schema)}"
