import { fill, h } from "../core/dom.js";
import { callout } from "./parts.js";

let made = 0;

export const uniqueId = () => `id-${++made}`;

/** A labelled control. Its `.problems` is for what is wrong with it. */
export function field(label, control, hint) {
  const [id, about] = [uniqueId(), uniqueId()];
  control.id = id;
  control.setAttribute("aria-describedby", about);
  const name = h("label", { for: id }, label);
  const notes = h("div", { id: about }, hint && h("p.hint", hint), h("div.problems"));
  return control.type === "checkbox" ? h("div.field.tick", control, name, notes) : h("div.field", name, control, notes);
}

/** Each option is a value and its label. */
export function select(options, props) {
  return h(
    "select",
    props ?? {},
    options.map(([value, label]) => h("option", { value }, label)),
  );
}

export function searchBox(label, props) {
  return h("input.search", { type: "search", placeholder: label, "aria-label": label, ...props });
}

export const submit = (label, props) => h("button.button.primary", { type: "submit", ...props }, label);

/** Sends once at a time, also on Ctrl+Enter. If that fails it says why, and keeps what was typed. */
export function form(selector, send, ...children) {
  const problem = h("div.form-problem", { role: "alert" });
  async function onsubmit(event) {
    event.preventDefault();
    if (node.ariaBusy) return;
    node.ariaBusy = "true";
    fill(problem);
    try {
      await send(Object.fromEntries(new FormData(node, event.submitter)));
    } catch (error) {
      fill(problem, callout("bad", "", h("p.verbatim", error.message)));
    } finally {
      node.ariaBusy = null;
    }
  }
  function onkeydown(event) {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || event.target.matches("button")) return;
    event.preventDefault();
    node.querySelector("[type=submit].primary")?.click();
  }
  const node = h(`form.${selector}`, { onsubmit, onkeydown }, children.slice(0, -1), problem, children.at(-1));
  return node;
}
