"""First requests in the shapes that coding agents send. The words are ours."""

PIXEL = (  # a PNG file
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
)
SHELL = {
    "type": "object",
    "properties": {"cmd": {"type": "string"}, "wait": {"type": "number"}},
    "required": ["cmd"],
    "additionalProperties": False,
}
DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
CACHED = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}


def codex():
    def message(role, *texts):
        parts = [{"type": "input_text", "text": text} for text in texts]
        return {"type": "message", "role": role, "content": parts}

    def function(name, schema):
        fields = {"name": name, "description": "Runs.", "strict": False, "parameters": schema}
        return {"type": "function", **fields}

    grammar = {"type": "grammar", "syntax": "lark", "definition": 'start: "***" /.+/'}
    return {
        "model": "gpt-5-codex",
        "instructions": "You work in a repository.",
        "input": [
            message("developer", "The sandbox is read-only."),
            message("user", "Notes: be brief.", "<cwd>/src</cwd>"),
            message("user", "Fix the test."),
        ],
        "tools": [
            function("shell", SHELL),
            {"type": "custom", "name": "apply_patch", "description": "Edits.", "format": grammar},
            {
                "type": "namespace",
                "name": "docs",
                "description": "",
                "tools": [function("find", {})],
            },
            {"type": "tool_search", "execution": "client", "parameters": {"type": "object"}},
            {"type": "web_search", "external_web_access": False},
        ],
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        "reasoning": {"effort": "medium", "summary": "auto"},
        "store": False,
        "stream": True,
        "include": ["reasoning.encrypted_content"],
        "prompt_cache_key": "0199",
        "text": {"verbosity": "low"},
        "client_metadata": {"x-codex-window-id": "1"},
    }


def claude_code(turn=0):
    return {
        "model": "claude-sonnet-4-5",
        "system": [
            {
                "type": "text",
                "text": f"x-anthropic-billing-header: cc_version=2.1; cch={turn:05x};",
            },
            {"type": "text", "text": "You are a coding tool."} | CACHED,
            {"type": "text", "text": "You work in a repository."} | CACHED,
        ],
        "messages": [
            {
                "role": "user",
                "content": [
                    {"type": "text", "text": "<system-reminder>Be brief.</system-reminder>\n"},
                    {"type": "text", "text": "Fix the test."} | CACHED,
                ],
            }
        ],
        "tools": [
            {"name": "shell", "description": "Runs.", "input_schema": SHELL | DIALECT},
            {"name": "look", "input_schema": {"type": "object"}, "defer_loading": True},
        ],
        "metadata": {"user_id": "someone"},
        "max_tokens": 32000,
        "thinking": {"type": "enabled", "budget_tokens": 31999},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        "stream": True,
    }


def opencode():
    shell = {"name": "shell", "description": "Runs.", "parameters": SHELL | DIALECT}
    return {
        "model": "local",
        "max_tokens": 32000,
        "top_p": 1,
        "messages": [
            {"role": "system", "content": "You are a coding tool."} | CACHED,
            {"role": "system", "content": "You work in a repository."},
            {"role": "user", "content": [{"type": "text", "text": "Fix the test."}]},
        ],
        "tools": [{"type": "function", "function": shell}],
        "tool_choice": "auto",
        "promptCacheKey": "ses_1",
        "stream": True,
        "stream_options": {"include_usage": True},
    }


def later_requests():
    """By route: bodies that between them have every kind of item and block."""
    url = f"data:image/png;base64,{PIXEL}"
    call = {"name": "shell", "arguments": '{"cmd": "ls"}'}
    schema = {"type": "json_schema", "schema": SHELL, "strict": True}
    found = {"type": "namespace", "name": "web", "tools": [{"type": "function", "name": "get"}]}
    chat, responses, messages = opencode(), codex(), claude_code()
    chat["messages"] += [
        {"role": "assistant", "content": None, "tool_calls": [{"id": "a", "function": call}]},
        {"role": "tool", "tool_call_id": "a", "content": [{"type": "image_url", "image_url": url}]},
        {"role": "user", "content": [{"type": "tool_reference", "tool_name": "shell"}]},
    ]
    responses["input"] += [
        {"type": "reasoning", "summary": [], "encrypted_content": "weir1:Hm."},
        {"role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]},
        {"type": "function_call", "call_id": "a", **call},
        {"type": "custom_tool_call", "call_id": "b", "name": "apply_patch", "input": "***"},
        {"type": "custom_tool_call_output", "call_id": "b", "output": "Done"},
        {
            "type": "function_call_output",
            "call_id": "a",
            "output": [{"type": "input_image", "image_url": url}],
        },
        {"type": "tool_search_call", "call_id": "c", "arguments": {"query": "docs"}},
        {"type": "tool_search_output", "call_id": "c", "tools": [found]},
        {"type": "additional_tools", "tools": [{"type": "custom", "name": "note"}]},
        {"type": "agent_message", "content": [{"encrypted_content": "Go on."}]},
        {"type": "shell_call_output", "output": "Done"},
    ]
    result = [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}},
        {"type": "document", "title": "A", "source": {"type": "text", "data": "B"}},
        {"type": "tool_reference", "tool_name": "look"},
        {"type": "tool_addition", "tool": {"definition": {"name": "get", "input_schema": {}}}},
        {"type": "tool_removal", "tool": {"name": "get"}},
    ]
    reply = [
        {"type": "thinking", "thinking": "Hm.", "signature": ""},
        {"type": "redacted_thinking", "data": ""},
        {"type": "tool_use", "id": "a", "name": "shell", "input": {"cmd": "ls"}},
    ]
    messages["messages"] += [
        {"role": "assistant", "content": reply},
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "a", "content": result}],
        },
    ]
    buffered = {"stream": False, "seed": 1, "stop": ["x"], "logit_bias": {"97": 1}}
    allowed = {
        "mode": "required",
        "tools": [{"type": "function", "name": "shell", "function": call}],
    }
    choice = {"tool_choice": {"type": "allowed_tools", "allowed_tools": allowed, **allowed}}
    return {
        "/v1/chat/completions": [chat, opencode() | buffered | choice | {"logprobs": True}],
        "/v1/completions": [{"prompt": "Once", "stream": True}, {"prompt": [1, 2], "logprobs": 2}],
        "/v1/responses": [responses, codex() | buffered | choice | {"text": {"format": schema}}],
        "/v1/messages": [
            messages,
            claude_code() | buffered | {"output_config": {"format": schema}},
        ],
    }
