// Fields that are bound to a path in the draft. The same path places the server's problems beside them.

import { h } from "../../core/dom.js";
import { lines } from "../../core/format.js";
import { field, select } from "../../ui/forms.js";

export const at = (path, node) => Object.assign(node.dataset, { path }) && node;

export function inputs(draft, prefix = "") {
  function bound(key, label, control, { hint, show = (value) => value ?? "", parse = (text) => text }) {
    const [path, property] = [prefix + key, control.type === "checkbox" ? "checked" : "value"];
    control[property] = show(draft.read(path));
    control.dataset.key = path;
    control.addEventListener("input", () => draft.write(path, parse(control[property])));
    return at(path, field(label, control, hint));
  }
  return {
    text: (key, label, { hint, ...props } = {}) =>
      bound(key, label, h("input", props), { hint, parse: (text) => text || undefined }),
    prose: (key, label, { hint, ...props } = {}) => bound(key, label, h("textarea", props), { hint }),
    number: (key, label, { hint, ...props } = {}) =>
      bound(key, label, h("input", { type: "number", step: "any", ...props }), {
        hint,
        parse: (text) => (text === "" ? undefined : Number(text)),
      }),
    list: (key, label, { hint, ...props } = {}) =>
      bound(key, label, h("textarea.mono", props), {
        hint,
        show: (items) => [items ?? []].flat().join("\n"),
        parse: (text) => (lines(text).length ? lines(text) : undefined),
      }),
    choice: (key, label, options, hint) =>
      bound(key, label, select(options), { hint, parse: (text) => text || undefined }),
    tick: (key, label, hint) => bound(key, label, h("input", { type: "checkbox" }), { hint, show: Boolean }),
  };
}

export const group = (title, ...fields) => h("fieldset.stack", h("legend", title), fields);
