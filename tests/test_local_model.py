"""`--model local:REPO` with a real, very small model. It proves the wiring, not the quality of the work."""

from support.homes import Home, node, team


def test_a_real_model_is_fetched_served_and_delivers_its_file(own_home, template_file, workspace):
    template = team(node(owes=["hello.py"], tools=["write_file"]), config={"temperature": 0})
    run = Home(own_home.path).json(
        *("run", template_file(template), "Write a Python program that prints hello."),
        *("--model", "local:HuggingFaceTB/SmolLM2-135M-Instruct", "--workspace", workspace),
    )
    assert "print" in (workspace / "hello.py").read_text()
    assert run["usage"]["outputTokens"] > 0 and run["usage"]["estimatedRequests"] == 0
