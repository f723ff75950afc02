"""OpenAI's Agents SDK makes a tool round trip with the trained model, through `weir serve`."""

import asyncio
import os

import agents
import openai
import pytest
from serving import Server
from trained_granite import granite_container


@pytest.fixture(scope="module")
def server(weir, workshop):
    """WEIR_GRANITE may name a container that is already made."""
    model = os.environ.get("WEIR_GRANITE") or granite_container(weir, workshop)
    with Server(weir, model, "--threads", 2) as started:
        yield started


@pytest.mark.parametrize("choice", ["auto", "required"])
@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("api", [agents.OpenAIResponsesModel, agents.OpenAIChatCompletionsModel])
def test_a_tool_round_trip(server, api, streams, choice):
    agents.set_tracing_disabled(True)
    asked = []

    @agents.function_tool
    def get_temperature(city: str) -> str:
        """Get the current temperature in a city."""
        asked.append(city)
        return f"It is 23 degrees Celsius in {city}."

    async def run():
        async with openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="unused") as client:
            agent = agents.Agent(
                name="forecaster",
                tools=[get_temperature],
                model=api("granite", client),
                model_settings=agents.ModelSettings(
                    temperature=0, max_tokens=100, tool_choice=choice, include_usage=True
                ),
            )
            question = "What is the current temperature in Lisbon?"
            if not streams:
                return await agents.Runner.run(agent, question)
            result = agents.Runner.run_streamed(agent, question)
            async for _ in result.stream_events():
                pass
            return result

    result = asyncio.run(run())
    first, second = (response.usage for response in result.raw_responses)
    print(result.final_output, f"({second.input_tokens_details.cached_tokens} tokens reused)")
    assert asked == ["Lisbon"]
    assert "23" in result.final_output
    assert second.input_tokens_details.cached_tokens >= first.input_tokens > 0
