import { all, get } from "../../core/api.js";
import { h, redrawing } from "../../core/dom.js";
import { me } from "../../core/session.js";
import { coalesced } from "../../core/timing.js";
import { searchBox, select } from "../../ui/forms.js";
import { button, empty, heading } from "../../ui/parts.js";
import { add } from "./dialogs.js";
import { entryCard } from "./entry.js";

const KINDS = [
  ["", "Any kind"],
  ["memory", "Memories"],
  ["summary", "Summaries"],
  ["lesson", "Lessons"],
];
const SHOWN = [
  ["", "Current"],
  ["past", "Forgotten or expired"],
  ["orphaned", "Of deleted projects"],
];

export default async function memoryPage({ query, remember }) {
  const list = h("div.stack");
  const projects = (await all("/projects")).map(({ name }) => name);
  const draw = redrawing(list, (entries, isFiltered) => {
    if (entries.length) return entries.map((entry) => entryCard(entry, projects, load));
    if (isFiltered) return empty("search", "Nothing matches", "Try other words, or clear a filter.");
    return empty("bookmark", "Nothing is remembered yet", "Each run leaves a summary here, and what it learned.");
  });
  let pages = 1;

  async function load() {
    const shown = query.show === "orphaned" ? { orphaned: "true" } : { show: query.show };
    const filters = { q: query.q, kind: query.kind, project: query.project, ...shown };
    const entries = [];
    let page = null;
    for (let n = 0; n < pages && (page || !n); n++) {
      const found = await get("/memory", { ...filters, page });
      entries.push(...found.data);
      page = found.nextPage;
    }
    more.hidden = !page;
    draw(entries, Object.values(filters).some(Boolean));
  }

  const refresh = coalesced(load, 150);
  const more = button("Show older", () => refresh(pages++));
  const adding = async () => (await add(projects, query.project)) && load();

  function filter(name, label) {
    function oninput(event) {
      remember({ [name]: event.target.value });
      pages = 1;
      refresh();
    }
    return { value: query[name] ?? "", "aria-label": label, oninput };
  }

  await load();
  return h(
    "div.page",
    heading(
      "Memory",
      "What later runs of a project are told.",
      !me.readOnly && projects.length > 0 && button("Add", adding, { look: "primary", symbol: "plus" }),
    ),
    h(
      "div.row.wrap.filters",
      { role: "search" },
      searchBox("Search memory", filter("q", "Search memory")),
      select(KINDS, filter("kind", "Kind")),
      select([["", "Any project"], ...projects.map((name) => [name, name])], filter("project", "Project")),
      select(SHOWN, filter("show", "State")),
    ),
    list,
    h("div.row.centre", more),
  );
}
