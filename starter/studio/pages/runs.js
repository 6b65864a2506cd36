import { all, get, path } from "../core/api.js";
import { h, redrawing } from "../core/dom.js";
import { dollars, namedProject, tokens, took } from "../core/format.js";
import { me } from "../core/session.js";
import { coalesced, every } from "../core/timing.js";
import { searchBox, select } from "../ui/forms.js";
import { button, empty, heading, link, when } from "../ui/parts.js";
import { runStatus, toneOf } from "../ui/status.js";

const STATUSES = ["Running", "Waiting", "Paused", "Idle", "Pending", "Completed", "Failed", "Cancelled"];
const COLUMNS = ["Run", "Status", "Steps", "Tokens", "Cost", "Took", "Started"];

const newRun = () => !me.readOnly && link("New run", "#/new", { look: "primary", symbol: "plus" });

function progress(run) {
  const steps = run.plan?.steps;
  const total = steps?.length ?? run.totalSteps;
  const finished = run.status === "Completed" ? total : Math.max(0, run.currentStep - 1);
  const done = steps?.filter((step) => ["completed", "skipped"].includes(step.status)).length ?? finished;
  const meter = h("span.meter", { class: toneOf(run.status), style: { "--share": done / total } });
  return total > 0 && h("span.row", meter, `${done}/${total}`);
}

function row(run) {
  const title = h(
    "a.clip",
    { href: path`#/runs/${run.id}`, "data-row": true, "data-key": run.id },
    run.title || run.id,
  );
  return h(
    "tr",
    h(
      "td.lead",
      title,
      h(
        "span.facts",
        [run.template, namedProject(run.project, run.id)].map((fact) => fact && h("span", fact)),
      ),
    ),
    h("td", runStatus(run)),
    h("td.wide", progress(run)),
    h("td.wide", tokens(run.usage)),
    h("td.wide", run.usage.costUsd ? dollars(run.usage.costUsd) : "–"),
    h("td.wide", run.finishedAt ? took(run.createdAt, run.finishedAt) : "–"),
    h("td.wide", when(run.createdAt)),
  );
}

function table(runs, isFiltered) {
  if (!runs.length && isFiltered) return empty("search", "No run matches", "Try other words, or clear a filter.");
  if (!runs.length) return empty("runs", "No runs yet", "Choose a team and tell it what to make.", newRun());
  const head = h(
    "tr",
    COLUMNS.map((name, n) => h("th", { class: n > 1 && "wide" }, name)),
  );
  return h("div.card", h("table.table.runs", h("thead", head), h("tbody", runs.map(row))));
}

export default async function runsPage({ query, remember, signal }) {
  const list = h("div");
  const draw = redrawing(list, table);
  let pages = 1;

  async function load() {
    const filters = { q: query.q, status: query.status, project: query.project };
    const runs = [];
    let page = null;
    for (let n = 0; n < pages && (page || !n); n++) {
      const found = await get("/runs", { ...filters, page });
      runs.push(...found.data);
      page = found.nextPage;
    }
    more.hidden = !page;
    draw(runs, Object.values(filters).some(Boolean));
  }

  const refresh = coalesced(load, 150);
  const more = button("Show older runs", () => refresh(pages++));

  function filter(name, label) {
    function oninput(event) {
      remember({ [name]: event.target.value });
      pages = 1;
      refresh();
    }
    return { value: query[name] ?? "", "aria-label": label, oninput };
  }

  const [projects] = await Promise.all([all("/projects"), load()]);
  every(3000, () => document.hidden || refresh(), signal);
  return h(
    "div.page",
    heading("Runs", "What your teams are doing, and what they have done.", newRun()),
    h(
      "div.row.filters",
      { role: "search" },
      searchBox("Search runs", filter("q", "Search runs")),
      select([["", "Any status"], ...STATUSES.map((status) => [status, status])], filter("status", "Status")),
      select([["", "Any project"], ...projects.map(({ name }) => [name, name])], filter("project", "Project")),
    ),
    list,
    h("div.row.centre", more),
  );
}
