import { all, path } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { lines } from "../core/format.js";
import { me } from "../core/session.js";
import { field, form, select, submit } from "../ui/forms.js";
import { icon } from "../ui/icons.js";
import { empty, heading, link } from "../ui/parts.js";
import { modelField, starter } from "../ui/starting.js";
import { teamOption, teamSummary } from "../ui/team-summary.js";

const DRAFT = "longshift.request";

function requestOf({ template, message, project, workspace, rubric, finish }) {
  return {
    template,
    message,
    project: project.trim() || undefined,
    workspace: workspace.trim() || undefined,
    outcome: rubric.trim() ? { rubric: lines(rubric) } : undefined,
    finish: Boolean(finish),
  };
}

function moreOptions() {
  return h(
    "details.more",
    h("summary", icon("chevron"), "More options"),
    h(
      "div.stack",
      field("Workspace", h("input", { name: "workspace" }), "A folder on the server. Empty makes a new one."),
      me.defaultModel && modelField(),
      field("Outcome", h("textarea", { name: "rubric" }), "One criterion a line. The team works until they are met."),
    ),
  );
}

export default async function newRun({ query, remember }) {
  if (me.readOnly) return empty("shield", "This token is read-only", "It can watch runs, but not start them.");
  const [teams, projects] = await Promise.all([all("/templates"), all("/projects")]);
  const about = h("aside.card.team", { "aria-label": "The chosen team" });
  const first = [query.template, "solo"].find((id) => teams.some((team) => team.id === id));
  const choice = select(
    teams.map(teamOption),
    { name: "template", value: first },
  );

  function describe() {
    const designer = link("Open in the Designer", path`#/teams/${choice.value}`);
    fill(about, teamSummary(teams[choice.selectedIndex], "h2"), h("footer.row", designer));
    remember({ template: choice.value });
  }

  choice.addEventListener("change", describe);
  describe();
  const message = h("textarea.tall", {
    name: "message",
    required: true,
    autofocus: true,
    placeholder: "Say what you want, and name the files that you expect.",
    value: sessionStorage.getItem(DRAFT),
    oninput: () => sessionStorage.setItem(DRAFT, message.value),
  });
  const project = h("input", { name: "project", list: "projects", autocomplete: "off", placeholder: "Optional" });
  const finish = h("input", { type: "checkbox", name: "finish" });
  const start = starter("/orchestrator/run");
  async function send(values) {
    await start(requestOf(values), values.model);
    sessionStorage.removeItem(DRAFT);
  }
  const fields = form(
    "card.body.stack",
    send,
    field("What should the team do?", message),
    h("div.pair", field("Team", choice), field("Project", project, "Runs of a project share their files.")),
    h(
      "datalist",
      { id: "projects" },
      projects.map(({ name }) => h("option", { value: name })),
    ),
    !me.defaultModel && modelField(),
    field("Finishing pass", finish, "Afterwards a reviewer sends a brief to your inbox, and applies your answer."),
    moreOptions(),
    h("div.row.end", h("span.hint.keys", "Ctrl+Enter starts"), submit("Start run")),
  );
  const title = heading("New run", "It goes on when you close this tab, and survives any restart.");
  return h("div.page", title, h("div.new-run", fields, about));
}
