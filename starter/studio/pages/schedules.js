import { all, get, path, post, send } from "../core/api.js";
import { h, redrawing } from "../core/dom.js";
import { count, moment, momentIn } from "../core/format.js";
import { me } from "../core/session.js";
import { every } from "../core/timing.js";
import { ask, confirmed } from "../ui/dialog.js";
import { field, select } from "../ui/forms.js";
import { button, empty, heading, tag, toast } from "../ui/parts.js";
import { modelField } from "../ui/starting.js";
import { runStatus } from "../ui/status.js";
import { teamOption } from "../ui/team-summary.js";

const RUNS_SHOWN = 5;
const OVERLAPS = [
  ["skip", "Skip the new run"],
  ["queue", "Start it afterwards"],
  ["cancel", "Cancel the open run"],
  ["allow", "Run both"],
];

async function add() {
  const teams = (await all("/templates")).map(teamOption);
  const here = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const input = (name, more) => h("input", { name, required: true, autocomplete: "off", ...more });
  const fields = [
    h(
      "div.pair",
      field("Name", input("name", { placeholder: "daily-report" })),
      field("Team", select(teams, { name: "template", value: "solo" })),
    ),
    field("What should the team do?", h("textarea", { name: "message", required: true })),
    h(
      "div.pair",
      field("Cron", input("cron", { value: "0 9 * * MON-FRI" }), "Minute, hour, day, month, weekday."),
      field("Time zone", input("timeZone", { value: here })),
    ),
    h(
      "div.pair",
      field("If the last run is open", select(OVERLAPS, { name: "overlap" })),
      field("Project", input("project", { required: false, placeholder: "Optional" })),
    ),
    !me.defaultModel && modelField(),
  ];
  await ask("New schedule", fields, "Add schedule", ({ template, message, project, model, ...timing }) => {
    const overrides = { modelId: model?.trim() || null };
    return post("/schedules", { ...timing, run: { template, message, project: project.trim() || null, overrides } });
  });
}

function controls({ name, paused }, reload) {
  const address = path`/schedules/${name}`;
  const act = (label, symbol, work, more) =>
    button(label, () => work().then(reload), { symbol, "data-key": `${symbol} ${name}`, ...more });
  async function runNow() {
    toast((await post(`${address}/run`)).runId ? "Started." : "It starts once the open run has ended.");
  }
  async function remove() {
    const choices = { yes: "Remove it", no: "Keep it" };
    if (await confirmed(`Remove ${name}?`, "Its runs stay.", choices)) await send("DELETE", address);
  }
  return h(
    "footer.row.wrap",
    act("Run now", "arrow", runNow),
    paused
      ? act("Resume", "play", () => post(`${address}/resume`))
      : act("Pause", "pause", () => post(`${address}/pause`)),
    act("Remove", "trash", remove, { look: "quiet" }),
  );
}

function tile(schedule, reload) {
  const { name, cron, timeZone, template, project, nextTimes, skipped, missed, runs } = schedule;
  const facts = [
    h("code", cron),
    timeZone,
    template,
    project,
    skipped && `${count(skipped, "run")} skipped`,
    missed && `${count(missed, "run")} missed`,
  ];
  const past = (run) =>
    h("li.row", runStatus(run), h("a", { href: path`#/runs/${run.id}`, "data-key": run.id }, moment(run.createdAt)));
  const column = (title, items, none) =>
    h("div.stack", h("h3.overline", title), items.length ? h("ul.stack", items) : h("p.muted", none));
  return h(
    "article.card.team",
    { "aria-label": name },
    h("div.row", h("h2", name), schedule.paused ? tag("Paused", "idle") : tag("On", "good")),
    h(
      "div.facts",
      facts.filter(Boolean).map((fact) => h("span", fact)),
    ),
    h("p.clip", schedule.message.slice(0, 400)),
    h(
      "div.pair",
      column("Last runs", runs.map(past), "None yet."),
      column(
        `Next (${timeZone})`,
        nextTimes.map((time) => h("li", momentIn(timeZone, time))),
        schedule.note ?? "Paused.",
      ),
    ),
    !me.readOnly && controls(schedule, reload),
  );
}

export default async function schedulesPage({ signal }) {
  const list = h("div.stack");
  const draw = redrawing(list, (schedules) =>
    schedules.length
      ? schedules.map((schedule) => tile(schedule, load))
      : empty("clock", "No schedules yet", "Have a team work every night, or every Monday."),
  );
  async function withRuns(schedule) {
    return { ...schedule, runs: (await get(path`/schedules/${schedule.name}/runs`, { limit: RUNS_SHOWN })).data };
  }
  async function load() {
    draw(await Promise.all((await all("/schedules")).map(withRuns)));
  }
  await load();
  every(5000, () => document.hidden || load(), signal);
  const create = !me.readOnly && button("New schedule", () => add().then(load), { look: "primary", symbol: "plus" });
  return h("div.page.narrow", heading("Schedules", "Runs that start by the clock.", create), list);
}
