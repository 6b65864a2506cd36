import { all, post } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { ask, confirmed } from "../../ui/dialog.js";
import { field, select } from "../../ui/forms.js";
import { button, toast } from "../../ui/parts.js";
import { modelField, starter } from "../../ui/starting.js";
import { isOver } from "../../ui/status.js";
import { teamOption } from "../../ui/team-summary.js";
import { publish } from "./publishing.js";
import { lastAttempts } from "./steps.js";

/** The finished steps, as numbers and labels. Without a plan they count up, anew in each try at an outcome. */
export function forkPoints(run) {
  if (run.imported) return [];
  const own = lastAttempts(run).filter((step) => !step.parentThreadId);
  const steps = run.plan
    ? run.plan.steps.map((step) => [step.stepNumber, step.description, step.status])
    : own.map((step, n) => [(n % run.totalSteps) + 1, step.agentId, step.status.toLowerCase()]);
  const finished = steps.filter(([, , status]) => status === "completed");
  return [...new Map(finished.map(([number, what]) => [number, `${number}. ${what}`]))];
}

function fork(watch, points) {
  const start = starter(`${watch.address}/fork`);
  const fields = [
    h("p.muted", "A new run starts with the files as they were after that step, and does the other steps anew."),
    field("After step", select(points, { name: "step", value: points.at(-1)[0] })),
    field("New request", h("textarea", { name: "message" }), "Empty keeps the request of this run."),
    modelField(),
  ];
  const send = ({ step, message, model }) => start({ afterStep: Number(step), message: message.trim() || null }, model);
  return ask("Fork this run", fields, "Start fork", send);
}

async function followUp(watch) {
  const start = starter(`${watch.address}/follow-up`);
  const { imported } = watch.run;
  const hint = imported
    ? "A team goes on with this conversation, in a new and empty workspace."
    : "The same team goes on in the same workspace, and knows what this run did.";
  const teams = imported && [["", "One agent, who owes no files"], ...(await all("/templates")).map(teamOption)];
  const fields = [
    field("What next?", h("textarea", { name: "message", required: true }), hint),
    imported && field("Team", select(teams, { name: "template" })),
    modelField(),
  ];
  const send = ({ message, template, model }) => start({ message, template: template || undefined }, model);
  return ask("Follow up", fields, "Start follow-up", send);
}

async function exportBranch({ run, address }) {
  const input = (name, placeholder) => h("input", { name, placeholder, autocomplete: "off" });
  const fields = [
    h("p.muted", "The run's changes become one commit on a new Git branch. No file of the workspace changes."),
    field("Branch", input("branch", `longshift/${run.id}`)),
    field("Onto", input("onto", "HEAD"), "The branch, tag or commit to start from."),
    field("Push it to the project's repository", h("input", { name: "push", type: "checkbox" })),
  ];
  const made = await ask("Export as a branch", fields, "Export", ({ branch, onto, push }) =>
    post(`${address}/export`, { branch: branch.trim() || null, onto: onto.trim() || null, push: Boolean(push) }),
  );
  if (made) toast(`${made.pushedTo ? "Pushed" : "Committed to"} ${made.branch}`);
}

export function actions(watch, points) {
  async function order(name) {
    await post(`${watch.address}/${name}`);
    await watch.reload();
  }
  async function cancel() {
    const choices = { yes: "Cancel the run", no: "Keep it going" };
    if (await confirmed("Cancel this run?", "Its agents and commands stop. Its files stay.", choices)) {
      await order("cancel");
    }
  }
  const [label, name, symbol] =
    watch.run.status === "Paused" ? ["Resume", "resume", "play"] : ["Pause", "pause", "pause"];
  return [
    !isOver(watch.run) && [
      button(label, () => order(name), { symbol, "data-key": "pause" }),
      button("Cancel", cancel, { symbol: "stop" }),
    ],
    points.length > 0 && button("Fork", () => fork(watch, points), { symbol: "fork" }),
    button("Follow up", () => followUp(watch), { symbol: "arrow" }),
    !watch.run.imported && isOver(watch.run) && button("Export", () => exportBranch(watch), { symbol: "fork" }),
    !watch.run.imported && button("Publish", () => publish(watch), { symbol: "globe" }),
  ];
}
