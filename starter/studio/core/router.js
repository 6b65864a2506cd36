/**
 * Hash routes. A page's module exports a function, perhaps async, that returns its node. It is given:
 *   params, query     from the address
 *   signal            aborts when the page is left
 *   title(text)       names the tab
 *   remember(values)  keeps values in the address, without a step in the history
 *   guard(unsaved)    asks before leaving while `unsaved()` is true
 */

import { confirmed } from "../ui/dialog.js";
import { empty, failure, link, loading } from "../ui/parts.js";
import { withQuery } from "./api.js";
import { fill } from "./dom.js";
import { hasCode } from "./session.js";

export const go = (address) => (location.hash = address);

function match(pages, address) {
  const given = address.split("/");
  for (const entry of pages) {
    const parts = entry.path.split("/");
    if (parts.length !== given.length || parts.some((part, n) => part[0] !== ":" && part !== given[n])) continue;
    return { entry, named: parts.flatMap((part, n) => (part[0] === ":" ? [[part.slice(1), given[n]]] : [])) };
  }
  return {};
}

const nowhere = () => empty("search", "There is no such page", "", link("See the runs", "#/runs"));

const mayLeave = () =>
  confirmed("Leave without saving?", "Your changes will be lost.", { yes: "Discard changes", no: "Keep editing" });

/** Begin to load the address's page before it can be shown. */
export function preload(pages) {
  match(pages, location.hash.slice(1).split("?")[0])
    .entry?.load()
    .catch(() => {});
}

export function startRouter(pages, outlet, onPage) {
  let current = null;

  async function show() {
    const isFirst = !current;
    if (location.hash.length < 3) history.replaceState(null, "", `#${pages.find((entry) => entry.home).path}`);
    current?.leaving.abort();
    document.querySelector("dialog[open]")?.close();
    const visit = (current = { hash: location.hash, leaving: new AbortController(), unsaved: () => false });
    const { signal } = visit.leaving;
    const [address, search] = location.hash.slice(1).split("?");
    const { entry, named } = match(pages, address);
    const query = Object.fromEntries(new URLSearchParams(search));

    function remember(values) {
      if (signal.aborted) return;
      history.replaceState(null, "", (visit.hash = withQuery(`#${address}`, Object.assign(query, values))));
    }

    onPage(entry, entry?.label);
    fill(outlet, loading());
    let node;
    try {
      const draw = entry ? (await entry.load()).default : nowhere;
      node = await draw({
        params: Object.fromEntries((named ?? []).map(([name, value]) => [name, decodeURIComponent(value)])),
        query,
        signal,
        remember,
        title: (text) => signal.aborted || onPage(entry, text),
        guard: (unsaved) => (visit.unsaved = unsaved),
      });
    } catch (error) {
      node = failure(error, show);
    }
    if (signal.aborted) return;
    fill(outlet, node);
    scrollTo(0, 0);
    (outlet.querySelector("[autofocus]") ?? (isFirst ? null : outlet))?.focus({ preventScroll: true });
  }

  addEventListener("hashchange", async () => {
    if (hasCode()) return;
    if (current.unsaved()) {
      const wanted = location.hash;
      history.replaceState(null, "", current.hash);
      if (!(await mayLeave())) return;
      history.pushState(null, "", wanted);
    }
    show();
  });
  addEventListener("beforeunload", (event) => current.unsaved() && event.preventDefault());
  show();
}
