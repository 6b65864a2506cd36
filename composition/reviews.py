"""The parts of a template that have a model review an agent's work."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from .fields import Block, any_case

Criteria = Annotated[list[str], Field(min_length=1, max_length=50)]


class ReflectionConfig(Block):
    enabled: bool = False
    criteria: Criteria = Field(default_factory=lambda: ["completeness", "clarity"])
    max_refinements: Annotated[int, Field(ge=0, le=3)] = 1
    use_separate_model: bool = False
    critic_model_id: str | None = None
    critic_preferred_instance: str | None = None
    min_output_length_for_reflection: Annotated[int, Field(ge=0)] = 200


class VerificationConfig(Block):
    enabled: bool = True
    criteria: Criteria = Field(
        default_factory=lambda: [
            "The work does what the task asks.",
            "The work is complete, with no placeholder or missing part.",
            "The agent's report is true to the files.",
        ]
    )
    verifier_preferred_instance: str | None = None
    trajectory_judge: bool = False
    """Also judge how the agent worked. Naming the judge's slot does the same."""
    trajectory_judge_preferred_instance: str | None = None


class Decision(Block):
    """A question with a one-token answer. `noul` passes on yes."""

    question: Annotated[str, Field(min_length=1)]
    primitive: Annotated[Literal["choice", "score", "noul"], any_case("choice", "score", "noul")] = "noul"
    options: Annotated[list[str], Field(max_length=20)] = Field(default_factory=list)
    """For `choice`."""
    accept: list[str] = Field(default_factory=list)
    """For `choice`: the options that pass. The first, if none is given."""
    minimum: Annotated[int, Field(ge=1, le=5)] = 3
    """For `score`: the least that passes, from 1 to 5."""

    @model_validator(mode="after")
    def _options_suit_the_primitive(self) -> Self:
        if len(set(self.options)) < 2 if self.primitive == "choice" else self.options:
            raise ValueError("a `choice` needs two or more options, and the other primitives take none.")
        if not set(self.accept) <= set(self.options):
            raise ValueError("`accept` must list some of the options.")
        return self
