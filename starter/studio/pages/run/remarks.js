// Events that take a line each.

import { path } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { count, number } from "../../core/format.js";
import { icon } from "../../ui/icons.js";
import { ran } from "./verdicts.js";

const remark = (symbol, words, tone) => (event) =>
  h("p.remark", { class: tone }, icon(symbol), h("span", words(event)));

export const REMARKS = {
  "session.notice": remark("info", (e) => e.text, "warn"),
  "session.lease": remark("info", (e) => e.text),
  "session.status_running": remark("play", () => "Running"),
  "session.status_idle": remark("pause", (e) => e.status),
  "session.status_terminated": remark("stop", (e) => `Ended as ${e.status}`),
  "plan.created": remark("runs", (e) => `Planned ${count(e.plan.steps.length, "step")}: ${e.plan.goal}`),
  "plan.updated": remark("runs", () => "The plan was changed"),
  "agent.notified": remark("chat", (e) => `${e.agent_id} reports: ${e.text}`, "warn"),
  "question.asked": remark("chat", (e) => `Asked: ${e.text.slice(0, 400)}`, "warn"),
  "question.answered": remark("person", (e) => `${e.by} answered: ${e.text}`),
  "user.steer_queued": remark("person", (e) => `Steer for ${e.agent_id ?? "all agents"}: ${e.text}`),
  "user.interrupt": remark("stop", () => "Interrupted"),
  "user.signal_rejected": remark("alert", (e) => `The signal ${e.signal} was rejected: ${e.reason}`, "bad"),
  "user.follow_up": remark("arrow", (e) => h("a", { href: path`#/runs/${e.new_run_id}` }, "A follow-up was queued")),
  "agent.thread_context_compacted": remark("info", () => "The conversation was compacted"),
  "agent.conversation_carried": remark("arrow", (e) =>
    h("a", { href: path`#/runs/${e.run}` }, "Goes on with an earlier conversation"),
  ),
  "agent.thread_context_limited": remark("info", (e) => `The model holds about ${number(e.window)} tokens`),
  "hook.ran": remark("shield", (e) => `Hook ${e.hook} (${e.on}): ${e.decision}. ${e.reason}`),
  "decision.made": remark("fork", (e) => `Decision: ${e.chosen_value ?? e.outcome}, ${e.action}`),
  "network.refused": remark("globe", (e) => `${e.host} was refused: ${e.reason}`, "warn"),
  "sandbox.started": remark("terminal", (e) => `Sandbox: ${e.description}`),
  "sandbox.init_command": ran("Setup"),
  "sandbox.limit_reached": remark("alert", (e) => `The sandbox reached its ${e.limit.replace("_", " ")}`, "bad"),
  "sandbox.port_published": remark("globe", (e) => `Port ${e.container_port} is at 127.0.0.1:${e.host_port}`),
  "deployment.preview_opened": remark("screen", (e) => `A live preview opened at ${e.url}`),
  "deployment.published": remark("globe", (e) => `Published at ${e.url}, as version ${e.version}`),
  "deployment.stopped": remark("globe", (e) => `No longer served at ${e.url}`),
  "workspace.restored": remark("folder", () => "The workspace was restored"),
};
