import { fill, h } from "../core/dom.js";
import { uniqueId } from "./forms.js";

/** `panels` maps each tab's name to a function that gives its content whenever it is chosen. */
export function tabs(label, panels, { first, onChoice, look } = {}) {
  const names = Object.keys(panels);
  const panel = h("div.panel", { role: "tabpanel", id: uniqueId() });
  const buttons = names.map((name) =>
    h("button", { type: "button", role: "tab", "aria-controls": panel.id, onclick: () => choose(name) }, name),
  );
  let chosen;

  function show(name) {
    chosen = panel.ariaLabel = name;
    buttons.forEach((tab, n) => {
      tab.ariaSelected = String(names[n] === name);
      tab.tabIndex = names[n] === name ? 0 : -1;
    });
    fill(panel, panels[name]());
  }

  function choose(name) {
    show(name);
    onChoice?.(name);
  }

  function onkeydown(event) {
    const at = names.indexOf(chosen);
    const to = { ArrowLeft: at - 1, ArrowRight: (at + 1) % names.length, Home: 0, End: -1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    buttons.at(to).focus();
    choose(names.at(to));
  }

  show(names.includes(first) ? first : names[0]);
  const list = h("div", { class: look ?? "tabs", role: "tablist", "aria-label": label, onkeydown }, buttons);
  return { list, panel, choose, refresh: () => show(chosen) };
}
