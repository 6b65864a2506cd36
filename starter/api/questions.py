"""What waits for a person."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from ...ontology.errors import NotFound
from ...ontology.operators import Question, Words
from ...ontology.saved import Sent
from ...store.reports import InboxEntry
from .context import Client, Stored, Who
from .paging import Page, Paging

router = APIRouter(prefix="/api/questions", tags=["Questions"])


class Reply(Sent):
    text: Words
    """`approve` or `deny` for an approval, a tool request or a budget."""


@router.get("")
async def list_questions(
    store: Stored,
    who: Who,
    paging: Paging,
    run: str | None = None,
    only_open: Annotated[bool, Query(alias="open", description="False adds those that are closed")] = True,
) -> Page[InboxEntry]:
    """Oldest first. A finishing brief is a question of the kind `finishing`."""
    return paging.cut(await store.reports.questions(who.projects, run, only_open, paging.offset, paging.reach))


@router.get("/{question_id}")
async def get_question(question_id: str, store: Stored, who: Who) -> Question:
    question = await store.runs.question(question_id)
    if not (question and who.sees(await store.runs.project_of(question.run_id))):
        raise NotFound(f"No question {question_id!r}.")
    return question


@router.post("/{question_id}/answer")
async def answer_question(
    question: Annotated[Question, Depends(get_question)], reply: Reply, client: Client
) -> Question:
    """The same answer again changes nothing, and a different one is a conflict."""
    return await client.answer(question.id, reply.text)
