import { all } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { dialog } from "../../ui/dialog.js";
import { field } from "../../ui/forms.js";
import { avatar, button, empty } from "../../ui/parts.js";
import { addAgent, followRename, moveAgent, removeAgent } from "./edits.js";
import { at, group, inputs } from "./inputs.js";

export async function chooseAndAddAgent({ draft, showAgent }) {
  const roles = await all("/roles");
  const choice = await dialog("Add an agent", (close) => {
    const option = (role, name, about) =>
      h(
        "button",
        { type: "button", onclick: () => close({ role }) },
        avatar(role?.id ?? "+"),
        h("span", h("b", name), h("p.hint", about)),
      );
    const blank = option(null, "Blank agent", "No prompt and no tools.");
    return h(
      "div.choices.roles",
      blank,
      roles.map((role) => option(role, role.name || role.id, role.description)),
    );
  });
  if (!choice) return;
  addAgent(draft.team, choice.role);
  draft.edited();
  showAgent(draft.team.nodes.length - 1);
}

function toolBoxes(draft, library, index) {
  const node = draft.team.nodes[index];
  const known = new Set(library.tools.map((tool) => tool.name));
  const others = [node.tools ?? []]
    .flat()
    .filter((name) => !known.has(name))
    .map((name) => ({ name, group: "other" }));
  function box(tool) {
    function onchange(event) {
      const rest = (node.tools ?? []).filter((name) => name !== tool.name);
      node.tools = event.target.checked ? [...rest, tool.name] : rest;
      draft.edited();
    }
    const input = h("input", { type: "checkbox", checked: Boolean(node.tools?.includes?.(tool.name)), onchange });
    return h("label.chip", { title: tool.description }, input, String(tool.name));
  }
  const groups = [...Map.groupBy([...library.tools, ...others], (tool) => tool.group ?? "teamwork")];
  const rows = groups.map(([name, tools]) =>
    h("div.tool-group", h("span.hint", name), h("div.row.wrap", tools.map(box))),
  );
  return at(`team.nodes[${index}].tools`, group("Tools", h("div.problems"), rows));
}

/** Edges follow the id, but not while it is empty or another agent's, as it may be halfway through typing. */
function idField(draft, index) {
  const node = draft.team.nodes[index];
  let named = node.id;
  function oninput({ target: { value } }) {
    const isFree = value && !draft.team.nodes.some((other) => other !== node && other.id === value);
    if (isFree) followRename(draft.team, named, (named = value));
    draft.write(`team.nodes[${index}].id`, value);
  }
  return at(`team.nodes[${index}].id`, field("Agent id", h("input", { value: node.id ?? "", oninput })));
}

function toolbar({ draft, showAgent }, index) {
  const { team } = draft;
  function control(label, symbol, to, change, disabled) {
    function act() {
      change(team, index, to);
      draft.edited();
      showAgent(to);
    }
    return button(label, act, { symbol, bare: true, look: "quiet", disabled });
  }
  return h(
    "span.row.aside",
    control("Move earlier", "up", index - 1, moveAgent, index === 0),
    control("Move later", "down", index + 1, moveAgent, index === team.nodes.length - 1),
    control("Remove this agent", "trash", Math.max(0, index - 1), removeAgent, false),
  );
}

export function agentForm(designer, index) {
  const { draft, library } = designer;
  const node = draft.team.nodes[index];
  if (!node) return empty("people", "No agents yet", "Add one from the role library, or a blank one.");
  const { text, prose, number, list, tick, choice } = inputs(draft, `team.nodes[${index}].`);
  const slots = [...new Set([...library.slots, node.preferred_instance].filter(Boolean))].map((slot) => [slot, slot]);
  const title = h(
    "div.row",
    h("h2", `Agent ${index + 1} of ${draft.team.nodes.length}`),
    node.role_id && h("span.hint", `from the role ${node.role_id}`),
    toolbar(designer, index),
  );
  const form = h(
    "div.stack.loose",
    h(
      "div.stack",
      title,
      h("div.problems"),
      h("div.pair", idField(draft, index), text("name", "Name")),
      text("description", "Description", { hint: "What a supervisor is told about this agent." }),
      text("agent_type", "Type", { placeholder: "individual", hint: "A steer for type:NAME reaches all of a type." }),
      prose("system_prompt", "System prompt"),
      tick("is_supervisor", "Supervisor", "Leads the team: plans, delegates and sums up."),
    ),
    toolBoxes(draft, library, index),
    group(
      "Gates",
      h(
        "div.pair",
        list("required_output", "Owed files", { hint: "One a line: file, dir/ or dir/ >= N." }),
        text("check", "Check", { class: "mono", hint: "A command that must exit with 0." }),
      ),
      tick("owes_requested_files", "Owes the files that the request names"),
      tick("requires_evidence", "Must cite what it found on the web"),
    ),
    group(
      "Model",
      h(
        "div.pair",
        text("model_id", "Model", { placeholder: "The team's model" }),
        choice("preferred_instance", "Slot", [["", "The default slot"], ...slots]),
        number("temperature", "Temperature", { placeholder: "The team's" }),
        number("max_turns", "Turns per attempt", { placeholder: "The team's" }),
      ),
    ),
  );
  return at(`team.nodes[${index}]`, form);
}
