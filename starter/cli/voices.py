"""Commands about the voices that teams have designed."""

from cyclopts import App

from .options import Json

voice_app = App(name="voice", help="See and forget the voices that each template speaks with.")


@voice_app.command(name="list")
async def list_voices(template: str | None = None, /, *, json: Json = False) -> None:
    """List the designed voices, of all templates or of one."""
    from .output import print_json, print_table
    from .session import connected

    async with connected() as client:
        found = await (await client.store()).voices.listed(template and template.lower())
    rows = [[voice.template_id, voice.name, voice.method, voice.base or "", voice.description] for voice in found]
    print_json(found) if json else print_table(["TEMPLATE", "VOICE", "METHOD", "BASE", "DESCRIPTION"], rows)


@voice_app.command(name="forget")
async def forget_voice(template: str, voice: str | None = None, /, *, all: bool = False, json: Json = False) -> None:
    """Forget a voice, so that the next run designs it anew. A cloned voice cannot be made the same again.

    Parameters
    ----------
    all
        Forget all of the template's voices.
    """
    from ...ontology.errors import BadInput
    from .output import print_json
    from .session import connected

    if all == (voice is not None):
        raise BadInput("Name one voice, or pass --all.")
    async with connected() as client:
        names = await (await client.store()).voices.forget(template.lower(), voice and voice.lower())
    print_json({"forgotten": names}) if json else print(f"Forgot {', '.join(names)}.")


COMMANDS = (voice_app,)
