import { h } from "../core/dom.js";
import { icon } from "./icons.js";
import { avatar } from "./parts.js";

const ICONS = new Map([
  ["bi-bug", "bug"],
  ["bi-egg-fried", "pot"],
  ["bi-grid-3x3", "grid"],
  ["bi-hammer", "hammer"],
  ["bi-pencil", "pencil"],
  ["bi-person", "person"],
  ["bi-search", "search"],
  ["bi-terminal", "terminal"],
  ["bi-window", "window"],
]);
const MOST_AGENTS = 6;

export const TOPOLOGIES = {
  single: "One agent",
  sequential: "One after another",
  hierarchical: "Led by a supervisor",
  roundtable: "Roundtable",
  "dynamic-parallel": "Parallel subagents",
};

/** An entry of the template list, as the gallery and the new-run form show it. */
export function teamSummary(team, heading) {
  const others = team.agents.length - MOST_AGENTS;
  const facts = [team.category, TOPOLOGIES[team.topology], team.saved && `Version ${team.version}`];
  return [
    h(
      "div.team-title",
      h("span.emblem", icon(ICONS.get(team.icon) ?? "people")),
      h(
        "div",
        h(heading, team.name || team.id),
        h(
          "span.facts",
          facts.map((fact) => fact && h("span", fact)),
        ),
      ),
    ),
    team.description && h("p.muted", team.description),
    h(
      "ul.members",
      { "aria-label": "Agents" },
      team.agents.slice(0, MOST_AGENTS).map((name) => h("li", avatar(name), name)),
      others > 0 && h("li", `and ${others} more`),
    ),
  ];
}

// A saved copy may have the name of the template that it came from.
export const teamOption = ({ id, name, saved }) => [id, saved ? `${name || id} (saved as ${id})` : name || id];
