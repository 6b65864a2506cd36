import { h, redrawing } from "../../core/dom.js";
import { lines } from "../../core/format.js";
import { markdown } from "../../ui/markdown.js";
import { bullets, callout, card } from "../../ui/parts.js";
import { planGraph } from "./plan.js";
import { timeline } from "./timeline.js";
import { transcript } from "./transcript.js";

function outcome(result, error, notes) {
  return [
    error && callout("bad", "Why it stopped", h("p.verbatim", error)),
    notes && callout("warn", "Review notes", bullets(lines(notes))),
    result && card("Result", h("div.body", markdown(result))),
  ];
}

/** Stay with the agent on show while it works. Then move to the newest one that does, or else to the last. */
function worthFollowing(run, shown) {
  if (run.imported) return run.steps[0]?.threadId;
  const running = run.steps.filter((step) => step.status === "Running");
  const working = running.filter((step) => !running.some((other) => other.parentThreadId === step.threadId));
  return (working.find((step) => step.threadId === shown) ?? working.at(-1) ?? run.steps.at(-1))?.threadId;
}

export function activity(watch, page) {
  let chosen = watch.step(page.query.thread)?.threadId;
  let shown;
  const ending = h("div.stack");
  const drawEnding = redrawing(ending, outcome);
  const talk = transcript(watch, choose);
  const views = [planGraph(reveal), timeline(reveal, page.signal), talk];

  function draw() {
    const { run } = watch;
    shown = chosen ?? worthFollowing(run, shown);
    drawEnding(run.result, run.error, run.reviewNotes);
    for (const view of views) view.draw(run, shown, Boolean(chosen));
  }

  /** With no thread, follow the run. */
  function choose(thread) {
    page.remember({ thread: (chosen = thread) });
    draw();
  }

  function reveal(thread) {
    choose(thread);
    talk.node.scrollIntoView({ block: "nearest" });
  }

  watch.onRun(draw);
  return h("div.activity", h("div.stack.overview", ending, views[0].node, views[1].node), talk.node);
}
