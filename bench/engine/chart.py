"""Time per turn against the length of the run, as SVG."""

import math

from .contenders import LONGSHIFT, TITLES
from .results import Results

_LENGTHS = (20, 100, 400)
_COLOURS = dict(zip(TITLES, ("#000000", "#0072b2", "#56b4e9", "#d55e00", "#009e73", "#cc79a7", "#999999"), strict=True))
_LEFT, _RIGHT, _TOP, _BOTTOM = 50, 430, 40, 290


def svg(results: Results) -> str | None:
    lines = {name: {n: ms for n in _LENGTHS if (ms := results.median_ms(name, 1, n))} for name in TITLES}
    if not (lines := {name: points for name, points in lines.items() if points}):
        return None
    highest = max(ms for points in lines.values() for ms in points.values())
    step = next(s * 10**power for power in range(6) for s in (1, 2, 5) if highest / (s * 10**power) <= 6)
    ceiling = math.ceil(highest / step) * step

    def x(turns: int) -> int:
        return round(_LEFT + (_RIGHT - _LEFT) * turns / _LENGTHS[-1])

    def y(ms: float) -> int:
        return round(_BOTTOM - (_BOTTOM - _TOP) * ms / ceiling)

    def label(left: int, top: int, words: object, anchor: str = "start", colour: str = "#444") -> str:
        return f'<text x="{left}" y="{top}" text-anchor="{anchor}" fill="{colour}">{words}</text>'

    parts = ['<rect width="100%" height="100%" fill="#fff"/>', label(10, 22, "ms a turn")]
    for ms in range(0, ceiling + 1, step):
        parts += [f'<path d="M{_LEFT} {y(ms)}H{_RIGHT}" stroke="#ddd"/>', label(_LEFT - 6, y(ms) + 4, ms, "end")]
    parts += [label(x(turns), _BOTTOM + 18, turns, "middle") for turns in _LENGTHS]
    parts.append(label((_LEFT + _RIGHT) // 2, _BOTTOM + 36, "turns in the run", "middle"))
    for place, (name, points) in enumerate(lines.items()):
        colour, width = _COLOURS[name], 3 if name == LONGSHIFT else 1.5
        path = " ".join(f"{x(turns)},{y(ms)}" for turns, ms in points.items())
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="{width}"/>')
        parts += [f'<circle cx="{x(turns)}" cy="{y(ms)}" r="3" fill="{colour}"/>' for turns, ms in points.items()]
        death = "".join(f" (dies at {lap.turns_done})" for lap in results.laps_of(name, 1, _LENGTHS[-1]) if lap.error)
        parts.append(label(_RIGHT + 20, _TOP + 10 + 22 * place, TITLES[name] + death, colour=colour))
    opening = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 340" font-family="sans-serif" font-size="13">'
    return "\n".join([opening, *parts, "</svg>\n"])
