import { h } from "../core/dom.js";
import { go } from "../core/router.js";
import { me } from "../core/session.js";
import { dialog } from "./dialog.js";

export const destinations = (pages) => pages.filter((page) => page.label && !(page.writes && me.readOnly));

export function showShortcuts(pages) {
  const rows = [
    ...destinations(pages).map((page) => [page.label, "g", page.key]),
    ["Search, steer or answer", "/"],
    ["Next or previous row", "j", "k"],
    ["Send a form", "Ctrl+Enter"],
    ["Leave a text box, or close a dialog", "Esc"],
    ["This sheet", "?"],
  ];
  const row = ([what, ...keys]) =>
    h(
      "div",
      h("dt", what),
      h(
        "dd",
        keys.map((key) => h("kbd", key)),
      ),
    );
  return dialog("Keyboard shortcuts", () => h("dl.shortcuts", rows.map(row)));
}

function moveInRows(by) {
  const rows = [...document.querySelectorAll("main [data-row]")];
  rows[Math.max(0, rows.indexOf(document.activeElement) + by)]?.focus();
}

export function listenForShortcuts(pages) {
  const actions = {
    "?": () => showShortcuts(pages),
    "/": () => document.querySelector("main :is([type=search], textarea)")?.focus(),
    j: () => moveInRows(1),
    k: () => moveInRows(-1),
  };
  let previous;
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    if (event.target.matches("textarea, select, input:not([type=checkbox])")) {
      if (event.key === "Escape") event.target.blur();
      return;
    }
    const page = previous === "g" && destinations(pages).find(({ key }) => key === event.key);
    previous = event.key;
    const action = page ? () => go(page.path) : actions[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  });
}
