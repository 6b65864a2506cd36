import { path, post } from "../core/api.js";
import { h } from "../core/dom.js";
import { moment, namedProject } from "../core/format.js";
import { me } from "../core/session.js";
import { refreshQuestions } from "../core/waiting.js";
import { form, submit } from "./forms.js";
import { markdown } from "./markdown.js";
import { tag, toast, when } from "./parts.js";

const KINDS = {
  question: "Question",
  finishing: "Finishing brief",
  approval: "Approval",
  tool_request: "Tool request",
  budget: "Budget",
};
const YES_OR_NO = ["approval", "tool_request", "budget"];

function answerForm(question) {
  const draft = `longshift.answer.${question.id}`; // Outlives a look at the run, and a reload.
  async function send({ text }) {
    await post(path`/questions/${question.id}/answer`, { text });
    sessionStorage.removeItem(draft);
    toast("Answer sent");
    refreshQuestions();
  }
  if (YES_OR_NO.includes(question.kind)) {
    const deny = h("button.button", { type: "submit", name: "text", value: "deny" }, "Deny");
    return form("answer", send, h("div.row.end", deny, submit("Approve", { name: "text", value: "approve" })));
  }
  const box = h("textarea", {
    name: "text",
    required: true,
    "aria-label": "Your answer",
    placeholder: "Your answer",
    value: sessionStorage.getItem(draft),
    oninput: () => sessionStorage.setItem(draft, box.value),
  });
  return form("answer", send, box, h("div.row.end", h("span.hint.keys", "Ctrl+Enter sends"), submit("Send answer")));
}

export function questionCard(question) {
  const { kind, text, deadline, defaultAnswer, runId } = question;
  const fallback = defaultAnswer ? `, then the answer is “${defaultAnswer}”` : "";
  return h(
    "article.card.question",
    { "aria-label": KINDS[kind], tabindex: -1 },
    h(
      "header",
      tag(KINDS[kind], "warn"),
      h("a.clip", { href: path`#/runs/${runId}` }, question.runTitle || runId),
      h(
        "span.facts",
        [question.agentId, namedProject(question.project, runId), when(question.askedAt)].map((f) => f && h("span", f)),
      ),
    ),
    h(
      "div.body.stack",
      // What is approved is shown letter for letter: Markdown could hide a part of a command.
      YES_OR_NO.includes(kind) ? h("pre.output", text) : markdown(text),
      deadline && h("p.hint", `Open until ${moment(deadline)}${fallback}.`),
    ),
    !me.readOnly && answerForm(question),
  );
}
