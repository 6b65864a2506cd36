import { h } from "../../core/dom.js";
import { count } from "../../core/format.js";
import { graph } from "../../ui/graph.js";
import { avatar } from "../../ui/parts.js";
import { mark } from "../../ui/status.js";
import { flowOf } from "./edits.js";
import { findingsOf, isWithin } from "./problems.js";

/** The team as a graph, which is also where an agent is chosen. */
export function picture({ draft, showAgent }) {
  const { node, draw } = graph("Agents");

  function show(chosen) {
    const { nodes } = draft.team;
    const problems = findingsOf(draft.verdict).filter(({ tone }) => tone === "bad");
    const boxes = nodes.map((agent, index) => {
      const isFaulty = problems.some(({ path }) => isWithin(path, `team.nodes[${index}]`));
      const about = [agent.is_supervisor && "Supervisor", count(agent.tools?.length ?? 0, "tool")];
      return {
        id: index,
        hint: agent.description,
        tone: isFaulty && "bad",
        chosen: index === chosen,
        choose: () => showAgent(index),
        content: [
          h("span.row", avatar(agent.id), h("b.clip", agent.id), isFaulty && mark("Failed")),
          h("span.clip", about.filter(Boolean).join(" · ")),
        ],
      };
    });
    const indexOf = (id) => nodes.findIndex((agent) => agent.id === id);
    draw(
      boxes,
      flowOf(draft.team).map((edge) => [indexOf(edge.from), indexOf(edge.to)]),
    );
  }

  return { node, show };
}
