import { h } from "../core/dom.js";
import { icon } from "./icons.js";

// Runs, attempts and plan steps share these words. Each has a shape as well as a colour.
const LOOKS = {
  pending: ["idle", "pending"],
  running: ["busy", "running"],
  waiting: ["warn", "chat"],
  paused: ["idle", "pause"],
  idle: ["idle", "chat"],
  completed: ["good", "done"],
  "with notes": ["warn", "alert"],
  failed: ["bad", "failed"],
  cancelled: ["idle", "skipped"],
  skipped: ["idle", "skipped"],
};

export const toneOf = (status) => LOOKS[status.toLowerCase()][0];

export const isOver = (run) => ["Completed", "Failed", "Cancelled"].includes(run.status);

export function mark(status) {
  const [tone, symbol] = LOOKS[status.toLowerCase()];
  return h("span.mark", { class: tone, role: "img", "aria-label": status, title: status }, icon(symbol));
}

export function runStatus(run) {
  const status = run.status === "Completed" && run.reviewNotes ? "With notes" : run.status;
  const [tone, symbol] = LOOKS[status.toLowerCase()];
  return h("span.tag.status", { class: tone }, icon(symbol), status);
}
