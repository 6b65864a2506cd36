import { h, keyed } from "../core/dom.js";
import { loadQuestions, onQuestions } from "../core/waiting.js";
import { empty, heading } from "../ui/parts.js";
import { questionCard } from "../ui/question.js";

export default async function inbox({ signal }) {
  await loadQuestions();
  const list = h("div.stack");
  const show = keyed(list, questionCard);
  const nothing = empty("inbox", "Nothing waits for you", "Questions, approvals and finishing briefs arrive here.");
  onQuestions((questions) => {
    const answered = document.activeElement.closest(".question");
    show(questions);
    if (answered && !answered.isConnected) list.firstElementChild?.focus();
    nothing.hidden = questions.length > 0;
  }, signal);
  return h("div.page.narrow", heading("Inbox", "Everything that waits for a person."), list, nothing);
}
