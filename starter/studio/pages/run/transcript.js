import { fill, h, redrawing } from "../../core/dom.js";
import { clock, lines, textOf } from "../../core/format.js";
import { icon } from "../../ui/icons.js";
import { markdown } from "../../ui/markdown.js";
import { button, folded } from "../../ui/parts.js";
import { isOver, mark } from "../../ui/status.js";
import { feed } from "./feed.js";
import { REMARKS } from "./remarks.js";
import { steerBox } from "./steer.js";
import { nameOf, statusOf } from "./steps.js";
import { toolCard } from "./tool-card.js";
import { VERDICTS } from "./verdicts.js";

const TAIL_OF_A_CALL = 600;

function aside(label, text) {
  const summary = [h("b", label), h("span.clip", lines(text.slice(0, 200))[0])];
  return folded("aside-text", summary, () => h("p.verbatim", text));
}

const said = (text, event) => text.trim() && h("div.said", { title: clock(event.processed_at) }, markdown(text));

const SPEECH = {
  "subagent.started": ({ agent, owed }) =>
    h(
      "p.remark",
      icon("play"),
      h("span", `Started on ${agent.model}${owed.length ? `, owes ${owed.join(", ")}` : ""}`),
    ),
  "user.message": (event) => aside("Task", textOf(event.content)),
  "system.message": (event) => aside("Longshift", textOf(event.content)),
  "agent.thinking": (event) => aside("Thinking", textOf(event.content)),
  "agent.message": (event) => said(textOf(event.content), event),
  "user.steer_delivered": (event) => h("div.steered", h("b", "Steered"), h("p.verbatim", event.text)),
};
const DRAWN = { ...REMARKS, ...VERDICTS, ...SPEECH };
const AS_IMPORTED = {
  ...DRAWN,
  "user.message": (event) => h("div.steered", h("b", "User"), h("p.verbatim", textOf(event.content))),
  "system.message": (event) => aside("Context", textOf(event.content)),
  "agent.thread_context_compacted": (event) => aside("Compacted", event.summary),
  "step.finished": () => null, // No gate has judged it.
};

/** A call and its result share a card, though a page may begin between the two. */
function entriesBy(drawn) {
  const [cards, results] = [new Map(), new Map()];
  return (event) => {
    if (event.type in drawn) return drawn[event.type](event);
    const id = event.tool_use_id;
    const isCall = event.type === "agent.tool_use";
    if (isCall && event.name === "reply" && typeof event.input.message === "string") {
      return said(event.input.message, event);
    }
    if (isCall) cards.set(id, toolCard(event));
    else results.set(id, event);
    const card = cards.get(id);
    if (card && results.has(id)) {
      card.settle(results.get(id));
      cards.delete(id);
      results.delete(id);
    }
    return isCall && card.node;
  };
}

export function transcript(watch, choose) {
  const [head, tail] = [h("header"), h("div.drafts")];
  const types = [...Object.keys(DRAWN), "agent.tool_use", "agent.tool_result"];
  const entries = () => entriesBy(watch.run.imported ? AS_IMPORTED : DRAWN);
  const events = feed(watch, { label: "Transcript", types, entries, tail, nothing: "No agent has started yet." });
  const node = h("section.card.transcript", head, events.node, steerBox(watch));
  let thread = null;

  const drawHead = redrawing(head, (step, status, mayFollow) => {
    if (!step) return h("h2", "Transcript");
    const follow = mayFollow && button("Follow the run", () => choose(), { look: "quiet small" });
    return [h("h2.row", nameOf(step)), h("span.row.aside", follow, mark(status))];
  });

  function drawDraft() {
    const piece = ({ kind, name, text }) =>
      h(
        "p.draft",
        { class: `of-${kind}` },
        name && h("b", `${name} `),
        kind === "tool" ? text.slice(-TAIL_OF_A_CALL) : text,
      );
    fill(tail, watch.draftOf(thread).map(piece));
  }

  function draw(run, shown, isChosen) {
    const step = watch.step(shown);
    const status = step && statusOf(step, run);
    drawHead(step, status, isChosen && !isOver(run));
    node.classList.toggle("working", status === "Running");
    if (thread === shown) return;
    events.open((thread = shown));
    drawDraft();
  }

  watch.on("draft", (changed) => changed === thread && drawDraft());
  return { node, draw };
}
