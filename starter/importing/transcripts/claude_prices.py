"""What a request to Claude cost at list prices. Claude Code records only its tokens."""

from collections.abc import Mapping
from datetime import UTC, date, datetime, time
from functools import lru_cache

import genai_prices
from genai_prices.types import TieredPrices

Rates = dict[str, list[tuple[int, float]]]  # Dollars for one token, each from a length of prompt on, longest first.

_PRICES = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok")


@lru_cache(1000)
def rates_of(model: str, day: date) -> Rates | None:
    """The library's own sums take longer than all the rest of an import, so it is asked only for its rates."""
    try:
        found = genai_prices.calc_price(
            genai_prices.Usage(),
            model,
            provider_id="anthropic",
            genai_request_timestamp=datetime.combine(day, time(), UTC),
        )
    except LookupError:
        return None
    rates: Rates = {}
    for name in _PRICES:
        price = getattr(found.model_price, name, None)
        if isinstance(price, TieredPrices):
            steps = [*((tier.start, tier.price) for tier in price.tiers), (-1, price.base)]
        else:
            steps = [] if price is None else [(-1, price)]
        rates[name] = sorted(((start, float(dollars) / 1e6) for start, dollars in steps), reverse=True)
    rates["cache_write_1h_mtok"] = rates["cache_write_1h_mtok"] or rates["cache_write_mtok"]
    return rates


def cost(rates: Rates, prompt: int, used: Mapping[str, int]) -> float:
    total = 0
    for name, count in used.items():
        for start, rate in rates[name]:
            if prompt > start:
                total += count * rate
                break
    return total
