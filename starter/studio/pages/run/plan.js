import { h } from "../../core/dom.js";
import { graph } from "../../ui/graph.js";
import { avatar } from "../../ui/parts.js";
import { mark, toneOf } from "../../ui/status.js";
import { keyOf, lastAttempts, purposeOf, statusOf } from "./steps.js";

/** An edge is left out where a longer way says the same. */
function directEdges(steps) {
  const needs = new Map(steps.map((step) => [step.stepNumber, step.dependsOn]));
  return steps.flatMap(({ stepNumber, dependsOn }) => {
    const implied = new Set(dependsOn.flatMap((number) => needs.get(number)));
    for (const number of implied) needs.get(number).forEach((earlier) => implied.add(earlier));
    return dependsOn.filter((number) => !implied.has(number)).map((number) => [number, stepNumber]);
  });
}

function ofPlan(run) {
  const attempts = new Map(run.steps.map((step) => [step.planStepNumber, step]));
  const steps = run.plan.steps.map((step) => ({
    id: step.stepNumber,
    agent: step.claimedBy ?? step.assignedAgentId,
    text: `${step.stepNumber}. ${step.description}`,
    status: statusOf(step, run),
    attempt: step.claimedBy && attempts.get(step.stepNumber),
  }));
  return [steps, directEdges(run.plan.steps)];
}

/** The run's own steps follow one another. Delegates and subagents hang from the step that called them. */
function ofSteps(run) {
  const steps = lastAttempts(run).map((attempt) => ({
    id: keyOf(attempt.threadId),
    agent: attempt.agentId,
    text: purposeOf(attempt),
    status: statusOf(attempt, run),
    attempt,
  }));
  let previous;
  const edges = steps.map(({ id, attempt }) =>
    attempt.parentThreadId ? [keyOf(attempt.parentThreadId), id] : [previous, (previous = id)],
  );
  return [steps, edges];
}

export function planGraph(choose) {
  const picture = graph("Steps");
  const [title, goal, progress] = [h("h2"), h("span.clip.muted"), h("span.hint.aside")];
  const node = h("section.card", h("header", title, goal, progress), picture.node);
  let drawn;

  function draw(run, shown) {
    const [steps, edges] = run.plan ? ofPlan(run) : ofSteps(run);
    node.hidden = !steps.length;
    if (drawn === (drawn = JSON.stringify([steps, edges, shown]))) return;
    title.textContent = run.plan ? "Plan" : "Steps";
    goal.textContent = goal.title = run.plan?.goal ?? "";
    progress.textContent = `${steps.filter((step) => toneOf(step.status) === "good").length} of ${steps.length} done`;
    const nodes = steps.map(({ id, agent, text, status, attempt }) => ({
      id,
      hint: text,
      tone: toneOf(status),
      chosen: attempt && shown && keyOf(attempt.threadId) === keyOf(shown),
      choose: attempt && (() => choose(attempt.threadId)),
      content: [
        h("span.row", avatar(agent), h("b.clip", agent), attempt?.attempt > 1 && `×${attempt.attempt}`, mark(status)),
        h("span.clip", text),
      ],
    }));
    picture.draw(nodes, edges);
  }

  return { node, draw };
}
