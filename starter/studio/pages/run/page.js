import { get, path } from "../../core/api.js";
import { h, keyed } from "../../core/dom.js";
import { onQuestions } from "../../core/waiting.js";
import { questionCard } from "../../ui/question.js";
import { tabs } from "../../ui/tabs.js";
import { activity } from "./activity.js";
import { cost } from "./cost.js";
import { files } from "./files.js";
import { header } from "./header.js";
import { gates, log } from "./records.js";
import { Watch } from "./watch.js";

function questions(runId, signal) {
  const node = h("div.stack.questions");
  const show = keyed(node, questionCard);
  onQuestions((open) => show(open.filter((question) => question.runId === runId)), signal);
  return node;
}

export default async function runPage(page) {
  const watch = new Watch(await get(path`/runs/${page.params.id}`), page.signal);
  watch.onRun((run) => page.title(run.title));

  // A panel is made when it is first shown, and kept.
  const panels = Object.entries({ Activity: activity, Gates: gates, Files: files, Cost: cost, Log: log }).map(
    ([name, make]) => {
      let node;
      return [name, () => (node ??= make(watch, page))];
    },
  );
  const onChoice = (tab) => page.remember({ tab });
  const { list, panel } = tabs("The run", Object.fromEntries(panels), { first: page.query.tab, onChoice });
  return h("div.page.run", header(watch), questions(watch.run.id, page.signal), list, panel);
}
