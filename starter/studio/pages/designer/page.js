import { get, path } from "../../core/api.js";
import { h, redrawing } from "../../core/dom.js";
import { mayEditTeams } from "../../core/session.js";
import { button, card } from "../../ui/parts.js";
import { tabs } from "../../ui/tabs.js";
import { agentForm, chooseAndAddAgent } from "./agents.js";
import { Draft } from "./draft.js";
import { edgesForm } from "./edges.js";
import { generated } from "./generated.js";
import { header } from "./header.js";
import { history } from "./history.js";
import { jsonForm } from "./json.js";
import { picture } from "./picture.js";
import { markFields, placeOf, summary } from "./problems.js";
import { settingsForm } from "./settings.js";

async function origin(id, from) {
  const designed = !id && from === "brief" && generated.get();
  if (designed) return { template: designed, version: null, basedOn: null, isFresh: true };
  const blank = { name: "New team", team: { topology: "sequential", nodes: [], edges: [] } };
  const { template, version } = id ? await get(path`/templates/${id}`) : { template: blank, version: null };
  return { template, version, basedOn: id ?? null };
}

export default async function designerPage({ params, query, remember, title, guard }) {
  const asked = [origin(params.id, query.from), get("/library"), get("/template-schema")];
  const [start, library, schema] = await Promise.all(asked);
  const draft = new Draft(start);
  const designer = { draft, library, schema, redraw: () => views.refresh(), showAgent };
  const team = picture(designer);
  let agent = 0;

  function editable(form) {
    return () => {
      const node = h("fieldset", { disabled: !mayEditTeams() }, form(designer, agent));
      markFields(node, draft.verdict);
      return node;
    };
  }

  const panels = {
    Agent: editable(agentForm),
    Edges: editable(edgesForm),
    Settings: editable(settingsForm),
    JSON: editable(jsonForm),
    History: () => history(designer),
  };
  const views = tabs("The team", panels, { first: query.tab, onChoice: (tab) => remember({ tab }) });

  function showAgent(index) {
    team.show((agent = index));
    views.choose("Agent");
  }

  /** Go to the first tab that has a field for the path. */
  function reveal(wanted) {
    const [, index] = /^team\.nodes\[(\d+)/.exec(wanted) ?? [];
    if (index) showAgent(Number(index));
    const tab = ["Agent", "Edges", "Settings"].find((name) => placeOf(panels[name](), wanted));
    views.choose(tab ?? "JSON");
    (placeOf(views.panel, wanted) ?? views.panel).querySelector("input, select, textarea")?.focus();
  }

  const verdict = h("div.stack", { role: "status" });
  const drawVerdict = redrawing(verdict, () => summary(draft.verdict, reveal));
  function update() {
    const { problems, warnings, grants } = draft.verdict ?? {};
    agent = Math.max(0, Math.min(agent, draft.team.nodes.length - 1));
    title(draft.template.name || "Designer");
    team.show(agent);
    drawVerdict(problems, warnings, grants);
  }
  draft.on("edit", update);
  draft.on("verdict", () => {
    update();
    markFields(views.panel, draft.verdict);
  });
  update();
  guard(() => draft.isUnsaved);

  const add =
    mayEditTeams() && button("Add agent", () => chooseAndAddAgent(designer), { symbol: "plus", look: "small aside" });
  const overview = h("div.stack.overview", card("Team", team.node, add), verdict);
  return h(
    "div.page.designing",
    header(designer),
    h("div.designer", overview, h("section.card.editor", views.list, views.panel)),
  );
}
