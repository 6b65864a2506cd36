import { get, path } from "../../core/api.js";
import { follow } from "../../core/stream.js";
import { coalesced, every } from "../../core/timing.js";
import { refreshQuestions } from "../../core/waiting.js";
import { isOver } from "../../ui/status.js";

const CHANGES_THE_RUN = /^(session|step|plan|workspace|span)\./;
const ENDS_A_DRAFT = ["span.model_request_end", "step.finished"];

/** One run, kept current for all panels of its page. They hear of "run", "logged" and "draft". */
export class Watch {
  #news = new EventTarget();
  #drafts = new Map();
  #refresh = coalesced(() => this.reload(), 400);

  constructor(run, signal) {
    this.run = run;
    this.address = path`/runs/${run.id}`;
    if (isOver(run)) return;
    const listeners = {
      connected: () => this.#drafts.forEach((_, thread) => this.#dropDraft(thread)), // They are sent anew.
      logged: (event) => this.#logged(event),
      live: (piece) => this.#live(piece),
    };
    follow(run.id, run.lastSeq, { ...listeners, signal }).then(() => signal.aborted || this.#refresh());
    every(10_000, () => document.hidden || isOver(this.run) || this.#refresh(), signal);
  }

  on(kind, listener) {
    this.#news.addEventListener(kind, (event) => listener(event.detail));
  }

  /** Now, and whenever the run changes. */
  onRun(listener) {
    listener(this.run);
    this.on("run", listener);
  }

  async reload() {
    const run = await get(this.address);
    if (run.lastSeq >= this.run.lastSeq) this.#tell("run", (this.run = run));
  }

  step(thread) {
    return this.run.steps.find((step) => step.threadId === thread);
  }

  /** The parts of the reply that a thread is writing, each with its `kind`, its `text` and any tool's `name`. */
  draftOf(thread) {
    return [...(this.#drafts.get(thread)?.parts.values() ?? [])];
  }

  #tell(kind, detail) {
    this.#news.dispatchEvent(new CustomEvent(kind, { detail }));
  }

  #dropDraft(thread) {
    if (this.#drafts.delete(thread)) this.#tell("draft", thread);
  }

  #logged(event) {
    if (ENDS_A_DRAFT.includes(event.type)) this.#dropDraft(event.thread_id);
    if (CHANGES_THE_RUN.test(event.type)) this.#refresh();
    if (event.type.startsWith("question.")) refreshQuestions();
    this.#tell("logged", event);
  }

  #live({ threadId, position, draft, kind, call, name, offset, text }) {
    const version = `${position} ${draft}`; // A request that is tried again begins a new draft.
    if (this.#drafts.get(threadId)?.version !== version) this.#drafts.set(threadId, { version, parts: new Map() });
    const { parts } = this.#drafts.get(threadId);
    const key = `${kind} ${call}`;
    parts.set(key, { kind, name, text: ((offset && parts.get(key)?.text) || "") + text });
    this.#tell("draft", threadId);
  }
}
