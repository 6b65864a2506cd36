// One row for each attempt, on the run's own time scale.

import { fill, h } from "../../core/dom.js";
import { took } from "../../core/format.js";
import { every } from "../../core/timing.js";
import { button, card } from "../../ui/parts.js";
import { mark, toneOf } from "../../ui/status.js";
import { nameOf, statusOf } from "./steps.js";

const ROWS_AT_FIRST = 100;

export function timeline(choose, signal) {
  const [rows, total] = [h("div.timeline"), h("span.hint.aside")];
  const node = card("Timeline", rows, total);
  let most = ROWS_AT_FIRST;
  let drawn, measure;

  function row(step, run, shown) {
    const status = statusOf(step, run);
    const [bar, time] = [h("i", { class: toneOf(status) }), h("span.hint")];
    const props = { type: "button", "data-row": true, "data-key": step.threadId, onclick: () => choose(step.threadId) };
    const who = h("span.row", nameOf(step));
    const state = { class: step.parentThreadId && "nested", "aria-pressed": step.threadId === shown };
    return {
      step,
      bar,
      time,
      node: h("button", { ...props, ...state }, who, h("span.track", bar), time, mark(status)),
    };
  }

  function draw(run, shown) {
    node.hidden = !run.steps.length;
    if (drawn === (drawn = JSON.stringify([run.steps, run.status, shown, most]))) return;
    const made = run.steps.slice(-most).map((step) => row(step, run, shown));
    const showAll = () => draw(run, shown, (most = Infinity));
    const earlier = run.steps.length > most && button("Show earlier attempts", showAll, { look: "quiet" });
    fill(
      rows,
      earlier,
      made.map((one) => one.node),
    );
    measure = () => {
      const [start, end] = [new Date(run.createdAt), run.finishedAt ?? Date.now()];
      const share = (time) => (new Date(time) - start) / Math.max(1, new Date(end) - start);
      total.textContent = took(start, end);
      for (const { step, bar, time } of made) {
        bar.style.setProperty("--from", share(step.startedAt));
        bar.style.setProperty("--to", share(step.finishedAt ?? end));
        time.textContent = took(step.startedAt, step.finishedAt ?? end);
      }
    };
    measure();
  }

  every(1000, () => document.hidden || measure?.(), signal);
  return { node, draw };
}
