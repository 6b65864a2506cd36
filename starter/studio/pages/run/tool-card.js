import { fill, h } from "../../core/dom.js";
import { duration, textOf } from "../../core/format.js";
import { replacement, source } from "../../ui/code.js";
import { icon } from "../../ui/icons.js";
import { folded } from "../../ui/parts.js";
import { mark } from "../../ui/status.js";

const SUBJECTS = ["command", "pattern", "query", "url", "path", "agent_id", "goal", "question", "message"];
const ICONS = new Map([
  ["ask_operator", "chat"],
  ["notify_operator", "chat"],
  ["message_teammate", "chat"],
  ["create_plan", "runs"],
  ["delegate", "people"],
  ["edit_file", "pencil"],
  ["list_files", "folder"],
  ["read_file", "file"],
  ["run_command", "terminal"],
  ["search_files", "search"],
  ["spawn_subagents", "people"],
  ["web_fetch", "globe"],
  ["web_search", "search"],
  ["write_file", "pencil"],
]);

const isText = (value) => typeof value === "string";

function input({ name, input: given, raw_input: raw }) {
  if (name === "write_file" && isText(given.content)) return source(given.content);
  if (name === "edit_file" && [given.old_text, given.new_text].every(isText)) {
    return replacement(given.old_text, given.new_text);
  }
  if (name === "run_command" && isText(given.command)) return h("pre.output", `$ ${given.command}`);
  return h("pre.output", raw ?? JSON.stringify(given, null, 2));
}

function output({ content, is_error: failed }) {
  const pictures = content.filter((block) => block.type === "image");
  return [
    h("pre.output", { class: failed && "bad" }, textOf(content) || "(no output)"),
    pictures.map(({ media_type: type, data }) => h("img", { src: `data:${type};base64,${data}`, alt: "What it saw" })),
  ];
}

/** A call, which `settle` gives its result. */
export function toolCard(call) {
  const subject = SUBJECTS.map((key) => call.input[key]).find(isText) ?? "";
  const [state, result] = [h("span.row.aside", mark("Running")), h("div.result")];
  const summary = [
    icon(ICONS.get(call.name) ?? "tool"),
    h("b", call.name),
    h("code.clip", subject.slice(0, 200)),
    state,
  ];
  const node = folded("tool", summary, () => h("div", input(call), result));
  function settle(event) {
    fill(state, h("span.hint", duration(event.duration_ms)), mark(event.is_error ? "Failed" : "Completed"));
    // The result of an edit that worked only repeats its diff.
    if (call.name !== "edit_file" || event.is_error) fill(result, output(event));
  }
  return { node, settle };
}
