"""What a request cost, where the server does not say."""

from contextlib import suppress

from ...ontology.runs import Usage
from ...settings import ServerKind, Slot

_SELF_HOSTED = ("ollama", "llama.cpp", "vllm", "lmstudio")


def cost_of(usage: Usage, model: str, slot: Slot, kind: ServerKind) -> float | None:
    """None when no price is known."""
    if slot.usd_per_million_input is not None or slot.usd_per_million_output is not None:
        per_input, per_output = slot.usd_per_million_input or 0, slot.usd_per_million_output or 0
        return (usage.input_tokens * per_input + usage.output_tokens * per_output) / 1e6
    if usage.cost_usd or kind in (*_SELF_HOSTED, "openrouter"):
        return usage.cost_usd
    if kind == "openai":
        import genai_prices

        cached = min(usage.cache_read_input_tokens, usage.input_tokens)
        used = genai_prices.Usage(
            input_tokens=usage.input_tokens, output_tokens=usage.output_tokens, cache_read_tokens=cached
        )
        with suppress(LookupError):
            return float(genai_prices.calc_price(used, model, provider_id="openai").total_price)
    return None
