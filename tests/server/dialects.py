"""The three conversational APIs behind one interface, each through its official client.

A conversation is a list in the API's own shape, so a reply goes back as its client returned it.
"""

import json
from dataclasses import dataclass, field

from serving import CHAT, MESSAGES, RESPONSES


@dataclass
class Reply:
    text: str = ""
    thought: str = ""
    calls: list = field(default_factory=list)  # of (name, arguments)
    ending: str = "stop"  # as chat completions name it
    call_ids: list = field(default_factory=list, compare=False)
    n_prompt: int = field(default=0, compare=False)
    n_cached: int = field(default=0, compare=False)
    n_written: int = field(default=0, compare=False)
    history: list = field(default_factory=list, compare=False, repr=False)


def given(**fields):
    return {key: value for key, value in fields.items() if value is not None}


def parsed(arguments):
    """Arguments that were cut short count as none."""
    try:
        return json.loads(arguments)
    except ValueError:
        return {}


class Dialect:
    def __init__(self, server, stream=False):
        self.server = server
        self.stream = stream

    def ask(self, history, *, tools=None, choice=None, think=False, schema=None, n=None, **extra):
        """A tool is a dict of name, parameters and so on. `choice` is auto, none, required or a
        name. `extra` goes into the body as it is."""
        history = [self.user(history)] if isinstance(history, str) else history
        return self.send(self.fields(history, tools, choice, think, schema, n), extra)

    def user(self, text):
        return {"role": "user", "content": text}


class Chat(Dialect):
    path = CHAT

    def fields(self, history, tools=None, choice=None, think=False, schema=None, n=None):
        if choice not in (None, "auto", "none", "required"):
            choice = {"type": "function", "function": {"name": choice}}
        named = {"name": "answer", "schema": schema, "strict": True}
        return given(
            model="any-name",
            messages=history,
            tools=tools and [{"type": "function", "function": tool} for tool in tools],
            tool_choice=choice,
            reasoning_effort="high" if think else "none",
            response_format=schema and {"type": "json_schema", "json_schema": named},
            max_completion_tokens=n,
        )

    def send(self, fields, extra):
        create = self.server.openai.chat.completions.create
        if self.stream:
            from openai.lib.streaming.chat import ChatCompletionStreamState

            state = ChatCompletionStreamState()
            options = {"stream": True, "stream_options": {"include_usage": True}}
            for chunk in create(**fields, **options, extra_body=extra):
                state.handle_chunk(chunk)
            self.last = state.current_completion_snapshot
        else:
            self.last = create(**fields, extra_body=extra)
        (choice,) = self.last.choices
        message, usage, calls = choice.message, self.last.usage, choice.message.tool_calls or []
        assert usage.total_tokens == usage.prompt_tokens + usage.completion_tokens
        return Reply(
            message.content or "",
            getattr(message, "reasoning_content", ""),
            [(call.function.name, parsed(call.function.arguments)) for call in calls],
            choice.finish_reason,
            [call.id for call in calls],
            usage.prompt_tokens,
            usage.prompt_tokens_details.cached_tokens,
            usage.completion_tokens,
            [message.model_dump()],
        )

    def results(self, ids, texts):
        pairs = zip(ids, texts, strict=True)
        return [{"role": "tool", "tool_call_id": i, "content": text} for i, text in pairs]

    def image(self, text, data):
        image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
        return self.user([image, {"type": "text", "text": text}])


class Responses(Dialect):
    path = RESPONSES

    def fields(self, history, tools=None, choice=None, think=False, schema=None, n=None):
        if choice not in (None, "auto", "none", "required"):
            choice = {"type": "function", "name": choice}
        named = {"type": "json_schema", "name": "answer", "schema": schema, "strict": True}
        return given(
            model="any-name",
            input=history,
            tools=tools and [{"type": "function", **tool} for tool in tools],
            tool_choice=choice,
            reasoning={"effort": "high" if think else "none"},
            text=schema and {"format": named},
            max_output_tokens=n,
        )

    def follow(self, stream):
        """Checks that the events are in order and add up to the last."""
        seen = list(stream)
        assert [event.sequence_number for event in seen] == list(range(len(seen)))
        assert seen[0].type == "response.created"
        response = seen[-1].response
        assert seen[-1].type == f"response.{response.status}"
        assert [e.item for e in seen if e.type == "response.output_item.done"] == response.output
        for index, item in enumerate(response.output):
            own = [event for event in seen if getattr(event, "output_index", None) == index]
            assert own[0].type == "response.output_item.added"
            if item.type == "tool_search_call":  # its arguments come whole
                continue
            whole = getattr(item, "arguments", None) or getattr(item, "input", None)
            deltas = "".join(event.delta for event in own if event.type.endswith(".delta"))
            assert deltas == (whole or "".join(p.text for p in getattr(item, "content", [])))
        return response

    def send(self, fields, extra):
        got = self.server.openai.responses.create(**fields, stream=self.stream, extra_body=extra)
        self.last = response = self.follow(got) if self.stream else got
        calls = [item for item in response.output if item.type == "function_call"]
        thoughts = [item.content[0].text for item in response.output if item.type == "reasoning"]
        assert response.status in ("completed", "incomplete"), response.error
        return Reply(
            response.output_text,
            "".join(thoughts),
            [(call.name, parsed(call.arguments)) for call in calls],
            "length" if response.status == "incomplete" else "tool_calls" if calls else "stop",
            [call.call_id for call in calls],
            response.usage.input_tokens,
            response.usage.input_tokens_details.cached_tokens,
            response.usage.output_tokens,
            [item.to_dict() for item in response.output],
        )

    def results(self, ids, texts):
        pairs = zip(ids, texts, strict=True)
        return [{"type": "function_call_output", "call_id": i, "output": t} for i, t in pairs]

    def image(self, text, data):
        image = {"type": "input_image", "image_url": f"data:image/png;base64,{data}"}
        return self.user([image, {"type": "input_text", "text": text}])


class Messages(Dialect):
    path = MESSAGES

    def fields(self, history, tools=None, choice=None, think=False, schema=None, n=None):
        kinds = {"auto": "auto", "none": "none", "required": "any"}
        choice = choice and (
            {"type": kinds[choice]} if choice in kinds else {"type": "tool", "name": choice}
        )
        renamed = {"parameters": "input_schema"}
        output = given(
            effort="high" if think else None,
            format=schema and {"type": "json_schema", "schema": schema},
        )
        return given(
            model="any-name",
            messages=history,
            tools=tools and [{renamed.get(k, k): v for k, v in tool.items()} for tool in tools],
            tool_choice=choice,
            thinking={"type": "adaptive"} if think else None,
            output_config=output or None,
            max_tokens=4000 if n is None else n,
        )

    def send(self, fields, extra):
        messages = self.server.anthropic.messages
        if self.stream:
            with messages.stream(**fields, extra_body=extra) as stream:
                self.last = stream.get_final_message()
        else:
            self.last = messages.create(**fields, extra_body=extra)
        blocks, usage = self.last.content, self.last.usage
        calls = [block for block in blocks if block.type == "tool_use"]
        endings = {"end_turn": "stop", "stop_sequence": "stop", "tool_use": "tool_calls"}
        endings |= {"max_tokens": "length", "model_context_window_exceeded": "length"}
        return Reply(
            "".join(block.text for block in blocks if block.type == "text"),
            "".join(block.thinking for block in blocks if block.type == "thinking"),
            [(call.name, call.input) for call in calls],
            endings[self.last.stop_reason],
            [call.id for call in calls],
            usage.input_tokens + usage.cache_read_input_tokens,
            usage.cache_read_input_tokens,
            usage.output_tokens,
            [{"role": "assistant", "content": [block.to_dict() for block in blocks]}],
        )

    def results(self, ids, texts):
        pairs = zip(ids, texts, strict=True)
        return [
            self.user([{"type": "tool_result", "tool_use_id": i, "content": t} for i, t in pairs])
        ]

    def image(self, text, data):
        source = {"type": "base64", "media_type": "image/png", "data": data}
        return self.user([{"type": "image", "source": source}, {"type": "text", "text": text}])


DIALECTS = [Chat, Responses, Messages]


def every_way(server):
    """Each dialect, buffered and streamed."""
    return [dialect(server, stream) for dialect in DIALECTS for stream in (False, True)]
