"""A reply, as it is written and once it is whole."""

import json
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ._library import WeirError

Message = Mapping[str, Any]
"""As in OpenAI's chat completions, such as {"role": "user", "content": "Hello"}."""


@dataclass(frozen=True)
class Event:
    """More of a reply. The text of a "call" is the tool's name, and its JSON "arguments" follow."""

    kind: Literal["reasoning", "content", "call", "arguments"]
    text: str


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int = 0
    cached_tokens: int = 0
    completion_tokens: int = 0


@dataclass
class Outcome:
    messages: list[Message]
    finish_reason: str = ""
    usage: Usage = Usage()


def calls_in(outcome: Outcome) -> list[ToolCall]:
    """Those of a reply that was cut short may not be whole, so it has none."""
    calls = outcome.messages[-1]["tool_calls"] if outcome.finish_reason == "tool_calls" else []
    return [
        ToolCall(call["id"], call["function"]["name"], json.loads(call["function"]["arguments"]))
        for call in calls
    ]


class Reply:
    """Iterate over it for the answer's text as it comes. Asking for any property writes the rest.

    Nothing is computed until then. It is for one thread at a time.
    """

    def __init__(
        self, messages: list[Message], write: Callable[[Outcome], Generator[Event, None, None]]
    ) -> None:
        self._outcome = Outcome(messages)
        self._events = write(self._outcome)

    def events(self) -> Iterator[Event]:
        """What has not been given yet, with the model's thoughts and calls."""
        while event := next(self._events, None):  # leaving this loop must not end the reply
            yield event

    def __iter__(self) -> Iterator[str]:
        return (event.text for event in self.events() if event.kind == "content")

    def close(self) -> None:
        """Gives up a reply that has not ended, and frees its memory now."""
        self._events.close()

    def _whole(self) -> Outcome:
        for _ in self._events:
            pass
        if not self._outcome.finish_reason:
            raise WeirError("this reply has failed or been closed; ask again", "WEIR_E_CANCELLED")
        return self._outcome

    @property
    def messages(self) -> list[Message]:
        """The conversation with this reply and any tools' results, to add the next question to."""
        return list(self._whole().messages)

    @property
    def text(self) -> str:
        """The answer, after any tools have run."""
        return self.messages[-1].get("content") or ""

    @property
    def reasoning(self) -> str:
        return self.messages[-1].get("reasoning_content") or ""

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The calls that are left for you to answer."""
        return calls_in(self._whole())

    @property
    def finish_reason(self) -> str:
        """One of "stop", "length" and "tool_calls"."""
        return self._whole().finish_reason

    @property
    def usage(self) -> Usage:
        return self._whole().usage

    def json(self) -> Any:
        """The answer's value, as a schema makes it."""
        if self.finish_reason == "length":
            raise WeirError("the answer was cut short; raise max_tokens or context", "WEIR_E_LIMIT")
        return json.loads(self.text)

    def __str__(self) -> str:
        return self.text
