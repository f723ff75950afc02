"""pydantic models through the official clients' parse(), with replies from random weights."""

import datetime
import enum
import ipaddress
import uuid
from typing import Annotated, Literal

import pydantic
import pytest
from pydantic import BaseModel, Field
from serving import Server

pytestmark = pytest.mark.plain


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: bool


class Car(BaseModel):
    kind: Literal["car"]


COMMON = {
    "str": str,
    "int": int,
    "float": float,
    "bool": bool,
    "optional": int | None,
    "literal": Literal["a", "b"],
    "enum": Colour,
    "list": list[bool],
    "model": Cat,
    "union": Annotated[Cat | Car, Field(discriminator="kind")],
    "date": datetime.date,
    "time": datetime.time,
    "datetime": datetime.datetime,
    "timedelta": datetime.timedelta,
    "uuid": uuid.UUID,
    "email": pydantic.EmailStr,
    "url": pydantic.AnyUrl,
    "ipv4": ipaddress.IPv4Address,
    "ipv6": ipaddress.IPv6Address,
    "dict": dict[str, bool],
}
# Anthropic's client moves what these assert into a description, so no server can enforce it.
CONSTRAINED = {
    "pattern": Annotated[str, Field(pattern=r"^[A-Z]{3}-\d{4}$")],
    "bounds": Annotated[int, Field(ge=10, lt=500, multiple_of=7)],
    "price": Annotated[float, Field(gt=0, le=100, multiple_of=0.01)],
    "set": Annotated[set[Colour], Field(min_length=2)],
    "tuple": tuple[bool, Colour],
    "uuid4": pydantic.UUID4,
    "http_url": pydantic.HttpUrl,
}
# A random model needs a push towards the ends of things.
BIAS = {str(byte): 3 for byte in b"@.:"} | {str(byte): 5 for byte in b'"]}'}
SETTINGS = {"seed": 1, "logit_bias": BIAS, "temperature": 1}
MESSAGES = [{"role": "user", "content": "Go"}]


@pytest.fixture(scope="module")
def server(weir, qwen_model):
    with Server(weir, qwen_model, "--ctx", 2048) as started:
        yield started


def model_of(types):
    return pydantic.create_model("Answer", **{f"{name}_": kind for name, kind in types.items()})


def test_chat_completions(server):
    model = model_of(COMMON | CONSTRAINED)
    reply = server.openai.chat.completions.parse(
        model="m",
        messages=MESSAGES,
        response_format=model,
        reasoning_effort="none",
        extra_body=SETTINGS,
    )
    assert isinstance(reply.choices[0].message.parsed, model)


def test_responses(server):
    model = model_of(COMMON | CONSTRAINED)
    reply = server.openai.responses.parse(
        model="m", input="On", text_format=model, reasoning={"effort": "none"}, extra_body=SETTINGS
    )
    assert isinstance(reply.output_parsed, model)


def test_messages(server):
    model = model_of(COMMON)
    reply = server.anthropic.messages.parse(
        model="m", messages=MESSAGES, max_tokens=1900, output_format=model, extra_body=SETTINGS
    )
    assert isinstance(reply.parsed_output, model)
