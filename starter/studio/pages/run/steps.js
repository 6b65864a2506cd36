// What a run's attempts say about its steps.

import { h } from "../../core/dom.js";
import { avatar } from "../../ui/parts.js";

const KINDS = {
  stage: "Stage",
  lead: "Leads the team",
  planning: "Planning",
  replanning: "Replanning",
  delegate: "Delegated task",
  subagent: "Subagent",
  discussion: "Discussion",
  synthesis: "Sums up",
  branch: "Abandoned branch",
};

/** A thread's id is its step's key and the number of the attempt. */
export const keyOf = (thread) => thread.slice(0, thread.lastIndexOf("."));

export const lastAttempts = (run) => [...new Map(run.steps.map((step) => [keyOf(step.threadId), step])).values()];

/** An open attempt waits, pauses and ends with its run. */
export function statusOf(step, run) {
  const isHeld = step.status.toLowerCase() === "running" && run.status !== "Pending";
  return isHeld ? run.status.replace("Completed", "Cancelled") : step.status;
}

export function purposeOf(step) {
  if (step.planStepNumber) return `Step ${step.planStepNumber}`;
  return step.kind === "stage" ? `Stage ${keyOf(step.threadId)}` : KINDS[step.kind];
}

export function nameOf(step) {
  const purpose = purposeOf(step) + (step.attempt > 1 ? `, attempt ${step.attempt}` : "");
  return [avatar(step.agentId), h("span.clip", h("b", step.agentId), " ", h("span.muted", purpose))];
}
