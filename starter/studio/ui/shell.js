// What surrounds every page: the navigation, the theme switch and the tab's title.

import { connection } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { me, signOut } from "../core/session.js";
import { onQuestions } from "../core/waiting.js";
import { icon } from "./icons.js";
import { button, tag } from "./parts.js";
import { destinations, showShortcuts } from "./shortcuts.js";

const THEMES = { system: ["screen", "light"], light: ["sun", "dark"], dark: ["moon", "system"] };
const TOOL = { bare: true, look: "quiet" };

function themeSwitch(node = h("span")) {
  const { dataset } = document.documentElement;
  const [symbol, next] = THEMES[dataset.theme] ?? THEMES.system;
  function change() {
    localStorage.setItem("longshift.theme", (dataset.theme = next));
    themeSwitch(node);
  }
  return fill(node, button(`Theme: ${dataset.theme}`, change, { ...TOOL, symbol, "data-key": "theme" }));
}

function outageNotice() {
  const node = h("div.outage", { role: "status" });
  connection.addEventListener("unreachable", () => fill(node, icon("running"), "Reconnecting to Longshift…"));
  connection.addEventListener("reachable", () => fill(node));
  return node;
}

export function shell(pages) {
  const outlet = h("main", { tabindex: -1 });
  const badge = h("span.count");
  const links = destinations(pages).map((page) =>
    h("a", { href: `#${page.path}` }, icon(page.icon), h("span", page.label), page.counts && badge),
  );
  let title;

  function nameTab() {
    const waiting = badge.textContent && `(${badge.textContent}) `;
    document.title = `${waiting}${title ? `${title} · ` : ""}Longshift`;
  }

  function onPage(entry, text) {
    for (const link of links) link.ariaCurrent = link.hash === `#${entry?.under ?? entry?.path}` ? "page" : null;
    const lit = links.find((link) => link.ariaCurrent); // On a phone, the bar scrolls sideways.
    lit?.parentNode.scrollTo(lit.offsetLeft - (lit.parentNode.clientWidth - lit.offsetWidth) / 2, 0);
    title = text;
    nameTab();
  }

  onQuestions((questions) => {
    badge.textContent = questions.length || "";
    nameTab();
  });

  const sidebar = h(
    "header.sidebar",
    h("a.brand", { href: "#/" }, h("img", { src: "/studio/icon.svg", alt: "" }), "Longshift"),
    h("nav", { "aria-label": "Main" }, links),
    h(
      "div.account",
      me.readOnly ? tag("Read-only") : h("span.clip.muted", { title: `Longshift ${me.version}` }, me.name),
      themeSwitch(),
      button("Keyboard shortcuts", () => showShortcuts(pages), { ...TOOL, symbol: "keyboard", look: "quiet keys" }),
      button("Sign out", signOut, { ...TOOL, symbol: "leave" }),
    ),
  );
  const skip = button("Skip to content", () => outlet.focus(), { look: "skip" });
  return { node: [skip, sidebar, outlet, outageNotice()], outlet, onPage };
}
