import { h } from "../../core/dom.js";
import { group, inputs } from "./inputs.js";

const EFFORTS = [["", "Off"], ...["low", "medium", "high", "xhigh"].map((effort) => [effort, effort])];
const REQUESTS = [
  ["", "Default"],
  ["deny", "Deny"],
  ["ask", "Ask a person"],
  ["grant", "Grant"],
];

export function settingsForm({ draft, schema }) {
  const outer = inputs(draft);
  const { text, prose, number, list, choice, tick } = inputs(draft, "team.");
  const hasBrief = Boolean(draft.team.project_brief);
  const usual = (key) => ({ placeholder: schema.$defs.TeamGlobalConfig.properties[key].default });
  const policies = schema.$defs.TeamConfig.properties.network_policy.enum.map((policy) => [policy, policy]);
  return h(
    "div.stack.loose",
    h(
      "div.stack",
      h("div.pair", outer.text("name", "Team name"), outer.text("category", "Category")),
      outer.prose("description", "Description"),
      hasBrief && prose("project_brief", "Brief", { hint: "Written to project-config.md where there is none." }),
      hasBrief && list("project_needs", "Needs", { hint: "One a line. A need that no role covers is noted." }),
    ),
    group(
      "Model",
      h(
        "div.pair",
        text("config.model", "Team model", { placeholder: "The slot's model" }),
        choice("config.reasoning_effort", "Reasoning", EFFORTS),
        number("config.temperature", "Temperature", usual("temperature")),
        number("config.max_tokens", "Longest reply, in tokens", usual("max_tokens")),
        number("config.context_window", "Context window, in tokens", usual("context_window")),
        draft.team.topology === "roundtable" && number("config.discussion_rounds", "Rounds of discussion"),
      ),
    ),
    group(
      "Limits",
      h(
        "div.pair",
        number("budget.usd", "Budget in dollars", { hint: "At a budget the run stops and asks." }),
        number("budget.tokens", "Budget in tokens"),
        number("step_rounds", "Attempts at owed files", { placeholder: "Default" }),
        choice("tool_requests", "Calls of a tool that is not held", REQUESTS),
      ),
      list("restricted_tools", "Tools that need approval", { hint: "One a line. Each call waits in the inbox." }),
    ),
    group(
      "Sandbox",
      h("div.pair", text("base_image", "Image", { class: "mono" }), choice("network_policy", "Network", policies)),
      list("allowed_domains", "Allowed domains", { hint: "One a line." }),
      tick("persistent_container", "Keep the sandbox for the project's next run"),
    ),
  );
}
