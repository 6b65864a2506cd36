// The open questions, kept current for the inbox, its count and the run page.

import { all } from "./api.js";
import { coalesced, every } from "./timing.js";

const changes = new EventTarget();
let questions = null;

export async function loadQuestions() {
  questions = await all("/questions", { open: true });
  changes.dispatchEvent(new Event("change"));
}

export const refreshQuestions = coalesced(loadQuestions, 200);

export function watchQuestions() {
  refreshQuestions();
  every(3000, refreshQuestions);
}

export function onQuestions(listener, signal) {
  if (questions) listener(questions);
  changes.addEventListener("change", () => listener(questions), { signal });
}
