import { path } from "../../core/api.js";
import { h, redrawing } from "../../core/dom.js";
import { dollars, moment, namedProject, tokens } from "../../core/format.js";
import { me } from "../../core/session.js";
import { ELSEWHERE, link } from "../../ui/parts.js";
import { runStatus } from "../../ui/status.js";
import { actions, forkPoints } from "./actions.js";
import { livePreviews } from "./publishing.js";

const SOURCES = { pi: "Pi", claude: "Claude Code" };

function origin({ run, relation, afterStep }) {
  const words = relation === "fork" ? `Forked after step ${afterStep}` : "Follows an earlier run";
  return h("a", { href: path`#/runs/${run}` }, words);
}

function facts(run) {
  const all = [
    run.template,
    run.imported && h("span", { title: run.imported.path }, `Imported from ${SOURCES[run.imported.format]}`),
    namedProject(run.project, run.id) &&
      h("a", { href: path`#/runs?project=${run.project}`, "data-key": "project" }, run.project),
    moment(run.createdAt),
    `${tokens(run.usage)} tokens`,
    run.usage.costUsd > 0 && dollars(run.usage.costUsd),
    run.lineage && origin(run.lineage),
    run.waitingFor && h("strong", run.waitingFor),
  ];
  return [
    runStatus(run),
    h(
      "span.facts",
      all.map((fact) => fact && h("span", fact)),
    ),
  ];
}

export function header(watch) {
  const [title, about, buttons] = [h("h1"), h("div.row.wrap.about"), h("div.row.wrap")];
  const previews = livePreviews(watch);
  const drawFacts = redrawing(about, () => facts(watch.run));
  const drawButtons = redrawing(buttons, (status, points, temporalUrl) => [
    previews,
    !me.readOnly && actions(watch, points),
    temporalUrl && link("Temporal", temporalUrl, { symbol: "external", look: "quiet", ...ELSEWHERE }),
  ]);
  watch.onRun((run) => {
    title.textContent = run.title || run.id;
    drawFacts(run.status, run.usage, run.project, run.template, run.lineage, run.waitingFor);
    drawButtons(run.status, forkPoints(run), run.temporalUrl);
  });
  return h("header.run-head", title, about, buttons);
}
