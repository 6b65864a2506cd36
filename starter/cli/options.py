"""Options that several commands share."""

from typing import Annotated

from cyclopts import Parameter

Json = Annotated[bool, Parameter(name="--json", help="Print one JSON value.", show_default=False)]
RunId = Annotated[str, Parameter(help="A run's id, or the start of it.")]
