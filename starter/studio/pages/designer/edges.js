import { h } from "../../core/dom.js";
import { field, select } from "../../ui/forms.js";
import { icon } from "../../ui/icons.js";
import { button } from "../../ui/parts.js";
import { TOPOLOGIES } from "../../ui/team-summary.js";
import { setEdges, setTopology } from "./edits.js";
import { at, group } from "./inputs.js";

const MEANINGS = {
  single: "One agent does all the work.",
  sequential: "The agents work in the order listed, each on what the earlier ones left.",
  hierarchical: "The supervisor plans or delegates. An edge lets one agent give work to another.",
  roundtable: "The agents discuss in rounds, and the chair sums up.",
  "dynamic-parallel": "The lead starts subagents that work side by side.",
};

export function edgesForm({ draft, redraw }) {
  const { team } = draft;
  const ids = team.nodes.map((node) => node.id);

  function change(edit) {
    edit();
    draft.edited();
    redraw();
  }

  function row(edge, index) {
    function end(key, label) {
      const options = [...new Set([...ids, edge[key]])].map((id) => [id, id]);
      const onchange = (event) =>
        change(() => setEdges(team, team.edges.with(index, { ...edge, [key]: event.target.value })));
      const name = `Edge ${index + 1} ${label}`;
      return select(options, { value: edge[key], "aria-label": name, "data-key": name, onchange });
    }
    const remove = () => change(() => setEdges(team, team.edges.toSpliced(index, 1)));
    const bin = button(`Remove edge ${index + 1}`, remove, { symbol: "trash", bare: true, look: "quiet" });
    const ends = h("div.row.edge", end("from", "from"), icon("arrow"), end("to", "to"), bin);
    return at(`team.edges[${index}]`, h("div", ends, h("div.problems")));
  }

  const onchange = (event) => change(() => setTopology(team, event.target.value));
  const topology = select(Object.entries(TOPOLOGIES), { value: team.topology, "data-key": "topology", onchange });
  const add = () => change(() => setEdges(team, [...team.edges, { from: ids[0], to: ids.at(-1) }]));
  const isRead = team.topology === "hierarchical";
  const note = isRead ? "With no edges, the supervisor reaches everyone." : "Only a supervised team reads its edges.";
  return h(
    "div.stack.loose",
    at("team.topology", field("Topology", topology, MEANINGS[team.topology])),
    group(
      "Edges",
      h("p.hint", note),
      team.edges.map(row),
      isRead && h("div", button("Add edge", add, { symbol: "plus", disabled: ids.length < 2 })),
    ),
  );
}
