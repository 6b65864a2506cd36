"""One CrewAI agent with one task. It exits with 0 if the crew returns a result."""

import os

from common import INSTRUCTIONS, JOB, TOOLS, model_url

# Without an example, a small model describes the action instead of taking it. With one of reading too, it
# reads for ever.
_EXAMPLE = r"""
For example, to write hello.py, which prints hello:

Thought: I will save the file.
Action: write_file
Action Input: {"path": "hello.py", "content": "print('hello')\n"}
Observation: Saved hello.py.
Thought: I now know the final answer
Final Answer: I saved hello.py.
"""


def main() -> None:
    # These are read as CrewAI is imported.
    off = ("CREWAI_DISABLE_TELEMETRY", "CREWAI_DISABLE_TRACKING", "CREWAI_DISABLE_VERSION_CHECK", "OTEL_SDK_DISABLED")
    os.environ.update(dict.fromkeys(off, "true"), CREWAI_TRACING_ENABLED="false")
    from crewai import LLM, Agent, Crew, Task
    from crewai.tools import tool

    # It tries native tool calls, and falls back to its text protocol if the server refuses them.
    llm = LLM(JOB["model"], provider="openai", base_url=model_url(), api_key="metered", temperature=JOB["temperature"])
    if not JOB["native_tools"]:
        # CrewAI cuts a reply at its stop word only afterwards, and invented observations would spend the allowance.
        llm.additional_params["stop"] = ["\nObservation:"]
    agent = Agent(
        role="Software engineer",
        goal="Make or change the files that a request asks for.",
        backstory=f"You are a careful software engineer. {INSTRUCTIONS}{'' if JOB['native_tools'] else _EXAMPLE}",
        tools=[tool(function) for function in TOOLS],
        llm=llm,
    )
    expected = "One sentence that names the files you saved with the write_file tool."
    task = Task(description=JOB["request"], expected_output=expected, agent=agent)
    print(Crew(agents=[agent], tasks=[task], tracing=False).kickoff())


if __name__ == "__main__":
    main()
