"""A rubric's text as criteria."""

from hypothesis import given
from hypothesis import strategies as st

from longshift.ontology.rubrics import criteria_in
from longshift.ontology.runs import Outcome

RUBRIC = """\ufeff# A report
It is in English
It is short

---
## Content
The summary must:
- name the client,
  and the year
- [ ] give totals:
  1. by month

| Part | Standard |
|:---|---|
| Title | Under 8 words |
| | |
| Tone | |
"""


def test_markdown_gives_only_criteria_that_can_be_met():
    outcome = Outcome.model_validate({"rubric": RUBRIC.replace("\n", "\r\n")})
    assert outcome.rubric == [
        "It is in English",
        "It is short",
        "The summary must: name the client, and the year",
        "The summary must: give totals: by month",
        "Part: Title; Standard: Under 8 words",
        "Part: Tone",
    ]
    assert Outcome.model_validate_json(outcome.model_dump_json()) == outcome


@given(st.text(" \n|-:#*a1."))
def test_no_criterion_is_empty(text):
    assert all(criterion.strip() for criterion in criteria_in(text))
