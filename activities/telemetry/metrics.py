"""Metrics, taken from the same sketches as the spans, sampled or not. No label holds a run's id or any content."""

from opentelemetry.metrics import Histogram, Meter
from opentelemetry.util.types import AttributeValue

from .identity import Sketch
from .sketching import OPERATION

# The first two are those of the GenAI conventions.
_TOKENS = [4**power for power in range(14)]
_SECONDS = [0.01 * 2**power for power in range(14)]
_UP_TO_DAYS = [0.01 * 4**power for power in range(14)]


def _labels(sketch: Sketch, *names: str) -> dict[str, AttributeValue]:
    known = sketch.attributes | {"error.type": sketch.error_type}
    return {name: value for name in names if (value := known.get(name)) is not None}


def _amount(sketch: Sketch, name: str) -> float:
    return value if isinstance(value := sketch.attributes[name], int | float) else 0


class Metrics:
    def __init__(self, meter: Meter) -> None:
        def histogram(name: str, description: str, unit: str = "s", bounds: list[float] = _UP_TO_DAYS) -> Histogram:
            return meter.create_histogram(name, unit, description, explicit_bucket_boundaries_advisory=bounds)

        self._tokens = histogram("gen_ai.client.token.usage", "Tokens of a model request", "{token}", _TOKENS)
        self._requests = histogram("gen_ai.client.operation.duration", "Time of a model request", bounds=_SECONDS)
        self._cost = meter.create_counter("longshift.cost", "{USD}", "Cost of model requests")
        self._gates = meter.create_counter("longshift.gate.verdicts", "{verdict}", "Rulings of gates and reviewers")
        self._tools = histogram("longshift.tool.duration", "Time of a tool call")
        self._steps = histogram("longshift.step.duration", "Time of an agent's attempt")
        self._runs = histogram("longshift.run.duration", "Time of a run, waits included")
        self._waits = histogram("longshift.question.duration", "Time until a question was answered")
        self.activities = histogram("longshift.activity.duration", "Time of one try of an activity")

    def record(self, sketch: Sketch) -> None:
        seconds = max((sketch.end - sketch.start).total_seconds(), 0)
        match sketch.attributes.get(OPERATION):
            case "chat":
                labels = _labels(sketch, OPERATION, "gen_ai.provider.name", "gen_ai.request.model", "longshift.slot")
                self._requests.record(seconds, labels)
                self._cost.add(_amount(sketch, "longshift.cost_usd"), labels)
                for kind in ("input", "output"):
                    tokens = _amount(sketch, f"gen_ai.usage.{kind}_tokens")
                    self._tokens.record(tokens, labels | {"gen_ai.token.type": kind})
            case "execute_tool":
                self._tools.record(seconds, _labels(sketch, "gen_ai.tool.name", "error.type"))
            case "invoke_agent":
                self._steps.record(seconds, _labels(sketch, "gen_ai.agent.name", "longshift.status"))
            case "invoke_workflow":
                self._runs.record(seconds, _labels(sketch, "gen_ai.workflow.name", "longshift.status"))
            case _ if "longshift.gate" in sketch.attributes:
                self._gates.add(1, _labels(sketch, "longshift.gate", "longshift.verdict", "longshift.absence"))
            case _:
                self._waits.record(seconds, _labels(sketch, "longshift.question.kind"))
