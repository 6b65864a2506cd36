"""Asking a model to design a team. The command line does so itself, and a worker does it for the API."""

import asyncio
from collections.abc import Callable

from temporalio import activity

from ..composition.library import Library
from ..composition.quick_create.assembly import assemble
from ..composition.quick_create.design import Question
from ..ontology import events as ev
from ..ontology.designs import Designed, NoDesign, Wish
from ..ontology.errors import BadInput, LongshiftError
from ..ontology.leases import Need
from ..ontology.runs import Usage
from ..settings import Settings
from .arbiter.registry import need_for
from .models.access import ModelAccess
from .models.code_blocks import file_content
from .models.endpoint import Endpoint, Endpoints
from .models.failures import Outage, Overflow
from .models.replies import Reply, parse_object
from .models.slots import Slots
from .models.wire import Prompt
from .services import Services

# One for each try. The likeliest answer is the best, and a second must be able to differ.
_TEMPERATURES = (0, 0.4, 0.8)
_PAUSES = (0.5, 2)
_LONGEST_PAUSE = 20
_REPLY_TOKENS, _SMALL_MODEL_REPLY_TOKENS = 4096, 300  # The first leaves room to reason.


def designers_place(wish: Wish, library: Library, settings: Settings) -> tuple[str, str]:
    """The slot and the model: those that the policy gives to a lead, unless the wish names a model."""
    choice = library.model_policy[library.roles["lead"].model_slot]
    return Slots(settings).place(choice.instance, wish.model or choice.model_id)


async def design_team(
    wish: Wish, library: Library, settings: Settings, endpoints: Endpoints, report: Callable[[str], None]
) -> Designed:
    question, (slot, model) = Question(wish, library), designers_place(wish, library, settings)
    rejections, usage = list[str](), Usage()
    try:
        async with asyncio.timeout(settings.quick_create_seconds):
            for temperature in _TEMPERATURES:
                endpoint = await endpoints.open(Slots(settings).get(slot), _designer(slot, model, temperature))
                reply = await _ask(endpoint, question, rejections)
                usage += reply.usage
                try:
                    loaded = assemble(question.read(_answer_in(reply)), wish, library)
                except BadInput as flaw:
                    rejections.append(str(flaw))
                    report(f"Design {len(rejections)} is turned down: {flaw}")
                    continue
                return Designed(
                    template=loaded.template.model_dump(mode="json"),
                    notes=loaded.template.team.generation_notes or [],
                    warnings=[warning.removeprefix("template: ") for warning in loaded.warnings],
                    model=model,
                    rejections=rejections,
                    usage=usage,
                )
    except TimeoutError:
        seconds = settings.quick_create_seconds
        raise NoDesign(f"{model} gave no design in {seconds} s. quick_create_seconds waits longer.") from None
    raise NoDesign(
        f"{model} gave no usable design in {len(rejections)} tries. The last one: {rejections[-1]} "
        "Reword the request, or choose a stronger model."
    )


async def _ask(endpoint: Endpoint, question: Question, rejections: list[str]) -> Reply:
    """A person is waiting, so an outage is sat out for seconds and not for an hour."""
    objections = [f"An earlier answer was turned down: {reason}" for reason in dict.fromkeys(rejections)]
    cap = _SMALL_MODEL_REPLY_TOKENS if endpoint.model.small else _REPLY_TOKENS
    prompt = Prompt(question.rules, "\n".join([question.request, *objections]), cap, schema=question.schema)
    pauses = iter(_PAUSES)
    while True:
        try:
            return await endpoint.ask(prompt)
        except Outage as outage:
            if (pause := next(pauses, None)) is None or (outage.retry_after or 0) > _LONGEST_PAUSE:
                raise NoDesign(f"{endpoint} {outage}") from None
            await asyncio.sleep(outage.retry_after or pause)
        except Overflow:
            raise BadInput(f"{endpoint} has too small a context for this request. Shorten it.") from None
        except LongshiftError as error:
            raise NoDesign(f"{endpoint} {error}") from None


def _answer_in(reply: Reply) -> dict[str, object]:
    if answer := parse_object(reply.text) or parse_object(file_content(reply.text, "design.json")):
        return answer
    raise BadInput("It was too long. Use fewer steps." if reply.cut_off else "It was not a JSON object as shown.")


def _designer(slot: str, model: str, temperature: float) -> ev.Agent:
    return ev.Agent(
        id="@designer",
        name="Designer",
        system_prompt="",
        tools=[],
        slot=slot,
        model=model,
        temperature=temperature,
        max_tokens=_REPLY_TOKENS,
        context_window=2 * _REPLY_TOKENS,
        reasoning_effort=None,
        max_turns=len(_TEMPERATURES),
        slot_capacity=1,
    )


class DesignActivities:
    def __init__(self, services: Services, models: ModelAccess) -> None:
        self._services, self._models = services, models

    @activity.defn(name="DesignersNeed")
    async def need(self, wish: Wish) -> Need | None:
        library, settings = await self._as_saved()
        return need_for(settings, models=[designers_place(wish, library, settings)])

    @activity.defn(name="Design")
    async def design(self, wish: Wish) -> Designed:
        return await design_team(wish, *await self._as_saved(), self._models.endpoints, activity.logger.info)

    async def _as_saved(self) -> tuple[Library, Settings]:
        saved = await self._services.store.library.read()
        return self._services.library.with_roles(saved.roles), saved.defaults.over(self._services.settings)
