import { h } from "../../core/dom.js";
import { field } from "../../ui/forms.js";

const isObject = (value) => value?.constructor === Object;

/** Only as strict as the other views need. The server judges the rest. */
function parse(text) {
  const template = JSON.parse(text);
  const lists = isObject(template?.team) ? [(template.team.nodes ??= []), (template.team.edges ??= [])] : [null];
  if (!lists.every((list) => Array.isArray(list) && list.every(isObject))) {
    throw new Error("A template needs a “team”, whose “nodes” and “edges” are lists of objects.");
  }
  if (!template.team.nodes.every((node) => typeof node.id === "string")) throw new Error("Each node needs an “id”.");
  return template;
}

export function jsonForm({ draft }) {
  const value = draft.unparsed ?? JSON.stringify(draft.template, null, 2);
  const box = h("textarea.mono.json", { value, spellcheck: "false", wrap: "off", oninput: read });
  const problem = h("p.bad.hint", { role: "alert" });

  function read() {
    try {
      Object.assign(draft, { template: parse(box.value), unparsed: null });
      problem.textContent = "";
    } catch (error) {
      draft.unparsed = box.value;
      problem.textContent = `Not applied. ${error.message}`;
    }
    box.ariaInvalid = String(draft.unparsed !== null);
    draft.edited();
  }

  if (draft.unparsed !== null) read();
  return h(
    "div.stack",
    problem,
    field("Template as JSON", box, "Every field, also those that the other tabs leave out."),
  );
}
