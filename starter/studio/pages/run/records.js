// The Gates and Log panels: events of some kinds, from every thread.

import { fill, h, redrawing } from "../../core/dom.js";
import { clock, lines, textOf } from "../../core/format.js";
import { bullets, callout } from "../../ui/parts.js";
import { feed } from "./feed.js";
import { REMARKS } from "./remarks.js";
import { nameOf } from "./steps.js";
import { VERDICTS } from "./verdicts.js";

function record(watch, label, drawn, nothing) {
  const unnamed = new Map(); // An event can be here before the run has been read again.

  function name(node, thread) {
    const step = watch.step(thread);
    if (!step) return unnamed.set(node, thread);
    unnamed.delete(node);
    fill(node, nameOf(step));
  }

  function entry(event) {
    const who = h("span.row");
    if (event.thread_id) name(who, event.thread_id);
    return h("div.record", h("time.hint", clock(event.processed_at)), who, drawn[event.type](event));
  }

  watch.on("run", () => unnamed.forEach((thread, node) => name(node, thread)));
  const events = feed(watch, { label, types: Object.keys(drawn), entries: () => entry, nothing });
  events.open();
  return h("div.card.records", events.node);
}

export function gates(watch) {
  const notes = h("div.stack");
  const draw = redrawing(notes, (text) => text && callout("warn", "Review notes", bullets(lines(text))));
  watch.onRun((run) => draw(run.reviewNotes));
  return h("div.stack", notes, record(watch, "Verdicts", VERDICTS, "No attempt has reached its gates yet."));
}

export function log(watch) {
  const asked = (event) => h("p.verbatim", { class: event.thread_id && "clip muted" }, textOf(event.content));
  return record(watch, "Log", { ...REMARKS, "user.message": asked }, "Nothing has happened yet.");
}
