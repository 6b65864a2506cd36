"""Options that several commands share."""

from typing import Annotated

from cyclopts import Parameter

Json = Annotated[bool, Parameter(name="--json", help="Print one JSON value.", show_default=False)]
RunId = Annotated[str, Parameter(help="A run's id, or the start of it.")]
Text = Annotated[str, Parameter(allow_leading_hyphen=True)]
Detach = Annotated[bool, Parameter(help="Return at once.", show_default=False)]
Model = Annotated[
    str | None,
    Parameter(name=["--model", "--model-id"], help="The model of every agent: a name, local, or local:REPO."),
]
