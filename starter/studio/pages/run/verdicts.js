// What the gates and the reviewing models said of an attempt.

import { h } from "../../core/dom.js";
import { bullets, callout, folded, tag } from "../../ui/parts.js";
import { mark } from "../../ui/status.js";

const ABSENCES = {
  NoToolCalls: "Called no tool",
  ToolCallsNoWrites: "Wrote nothing",
  WroteOutsideWatchedPaths: "Wrote other files",
  WritesFailContentCheck: "Failed the content check",
};
const MOST_FILES = 12;

function finished({ status, absence, error, files, review_notes: notes, verification_status: verification }) {
  const tone = status === "Failed" ? "bad" : status !== "Completed" ? "idle" : notes.length ? "warn" : "good";
  const title = { bad: "Not accepted", idle: status, warn: "Accepted with notes", good: "Accepted" }[tone];
  const labels = [
    ABSENCES[absence] && tag(`Gate: ${ABSENCES[absence].toLowerCase()}`, "bad"),
    verification && tag(`Verifier: ${verification}`),
    files.slice(0, MOST_FILES).map((file) => h("code", file)),
    files.length > MOST_FILES && `and ${files.length - MOST_FILES} more`,
  ];
  return callout(tone, title, h("span.labels", labels), error && h("p.verbatim", error), notes[0] && bullets(notes));
}

function assessed(reviewer) {
  const criterion = ({ text, met, evidence }) =>
    h("li", mark(met ? "Completed" : "Failed"), h("div", text, h("p.hint", evidence)));
  return ({ verdict, criteria, problem }) => {
    const tone = { passed: "good", failed: "bad", inconclusive: "warn" }[verdict];
    return callout(
      tone,
      `${reviewer}: ${verdict}`,
      problem && h("p", problem),
      h("ul.criteria", criteria.map(criterion)),
    );
  };
}

export function ran(label) {
  return ({ command, exit_code: code, output }) => {
    const ending = h("span.hint", code === null ? "did not end" : `exit ${code}`);
    const state = h("span.row.aside", ending, mark(code === 0 ? "Completed" : "Failed"));
    const body = () => h("pre.output", `$ ${command}\n${output}`);
    return folded("tool", [h("b", label), h("code.clip", command), state], body);
  };
}

export const VERDICTS = {
  "step.finished": finished,
  "step.check_ran": ran("Check"),
  "step.verified": assessed("Verifier"),
  "step.trajectory_judged": assessed("Trajectory judge"),
  "agent.reflected": assessed("Critic"),
  "span.outcome_evaluation_end": assessed("Grader"),
};
