"""One smolagents CodeAgent. It exits with 0 if the agent gives a final answer of its own accord."""

import json
import sys

from common import INSTRUCTIONS, JOB, TOOLS, model_url
from smolagents import CodeAgent, OpenAIModel, tool

# Without examples, a small model runs the code that it was asked to save.
_EXAMPLES = [
    (
        "Write hello.py with a function hello() that returns hello.",
        "I will save the file with write_file.",
        'write_file("hello.py", """def hello():\n    return "hello"\n""")\nfinal_answer("Saved hello.py")',
    ),
    ("Correct the spelling in notes.txt.", "I will read the file first.", 'print(read_file("notes.txt"))'),
]


def main() -> None:
    sampling = {} if JOB["temperature"] is None else {"temperature": JOB["temperature"]}
    examples = [f'Task: "{task}"\n\n{json.dumps({"thought": why, "code": code})}' for task, why, code in _EXAMPLES]
    agent = CodeAgent(
        tools=[tool(function) for function in TOOLS],
        model=OpenAIModel(JOB["model"], model_url(), "metered", flatten_messages_as_text=True, **sampling),
        instructions="\n---\n".join([INSTRUCTIONS, *examples, ""]),
        # The whole process is confined, so its interpreter need forbid nothing.
        additional_authorized_imports=["*"],
        executor_kwargs={"additional_functions": {"open": open}},
        use_structured_outputs_internally=True,
    )
    sys.exit(agent.run(JOB["request"], return_full_result=True).state != "success")


if __name__ == "__main__":
    main()
