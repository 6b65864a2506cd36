"""Making a session: its record, and the request for its run."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from sqlalchemy.exc import IntegrityError

from ...composition.managed.environments import Environment
from ...composition.managed.inputs import derived_id, sending_of, words_of
from ...composition.managed.resources import with_stores
from ...composition.managed.sessions import NewSession, SessionBody
from ...composition.managed.template import template_for
from ...ontology.content import title_of
from ...ontology.runs import RunRequest
from ...settings import Settings
from ...store.database import Store
from ...store.tables import BuildRun
from .attachments import attach, attachable
from .casting import cast_of

SOURCE = "managed-agents"


async def open_session(
    store: Store,
    settings: Settings,
    wish: NewSession,
    session_id: str,
    deployment_id: str | None = None,
    *,
    check: Callable[[RunRequest], Awaitable[object]] | None = None,
) -> RunRequest:
    """Start a BuildRun with this id and the result. Nothing is kept if `check` raises, or changed by a second call."""
    cast = await cast_of(store, wish.agent)
    environment = Environment.of(await store.managed.live("environment", wish.environment_id))
    stores = (await attachable(store, wish.vault_ids, wish.resources)).stores
    template = with_stores(template_for(cast, environment.config, settings), stores)
    template["team"]["budget"] = wish.budget and {"usd": wish.budget.usd}
    inputs = [words_of(one, derived_id("sevt", session_id, "opening", n)) for n, one in enumerate(wish.initial_events)]
    request = RunRequest(
        template=template,
        message=title_of(wish.title or "").strip() or f"A session with {cast.lead.name}",
        project=session_id,
        conversation=True,
        opening=sending_of("opening", inputs).model_dump(mode="json") if inputs else None,
        source_agent=SOURCE,
    )
    if check:
        await check(request)
    body = SessionBody(
        cast=cast,
        environment_id=environment.id,
        title=wish.title,
        metadata=wish.metadata,
        budget=wish.budget,
        vault_ids=wish.vault_ids,
        resources=[one.model_dump(mode="json") for one in stores],
        deployment_id=deployment_id,
    )
    await attach(store, session_id, wish.vault_ids, wish.resources)
    with suppress(IntegrityError):
        await store.managed.add("session", body.model_dump(mode="json"), id=session_id)
    title = title_of(request.message or "")
    await store.runs.add(BuildRun(id=session_id, title=title, source_agent=SOURCE, options={"project": session_id}))
    return request
