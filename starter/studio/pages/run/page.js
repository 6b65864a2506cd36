import { get, path } from "../../core/api.js";
import { h, keyed } from "../../core/dom.js";
import { onQuestions } from "../../core/waiting.js";
import { loadInto } from "../../ui/parts.js";
import { questionCard } from "../../ui/question.js";
import { tabs } from "../../ui/tabs.js";
import { activity } from "./activity.js";
import { header } from "./header.js";
import { Watch } from "./watch.js";

// Each is loaded and made when it is first shown, and then kept.
const PANELS = {
  Activity: async () => activity,
  Gates: async () => (await import("./records.js")).gates,
  Files: async () => (await import("./files.js")).files,
  Cost: async () => (await import("./cost.js")).cost,
  Log: async () => (await import("./records.js")).log,
};
const NOT_IMPORTED = ["Gates", "Files"];

function panelOf(load, watch, page) {
  const node = h("div.run-panel");
  loadInto(node, async () => (await load())(watch, page));
  return node;
}

function questions(runId, signal) {
  const node = h("div.stack.questions");
  const show = keyed(node, questionCard);
  onQuestions((open) => show(open.filter((question) => question.runId === runId)), signal);
  return node;
}

export default async function runPage(page) {
  const watch = new Watch(await get(path`/runs/${page.params.id}`), page.signal);
  watch.onRun((run) => page.title(run.title));

  const offered = Object.entries(PANELS).filter(([name]) => !(watch.run.imported && NOT_IMPORTED.includes(name)));
  const panels = offered.map(([name, load]) => {
    let node;
    return [name, () => (node ??= panelOf(load, watch, page))];
  });
  const onChoice = (tab) => page.remember({ tab });
  const { list, panel } = tabs("The run", Object.fromEntries(panels), { first: page.query.tab, onChoice });
  return h("div.page.run", header(watch), questions(watch.run.id, page.signal), list, panel);
}
