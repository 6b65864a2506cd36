import { post } from "../../core/api.js";
import { fill, h } from "../../core/dom.js";
import { me } from "../../core/session.js";
import { form, submit } from "../../ui/forms.js";
import { toast } from "../../ui/parts.js";
import { isOver } from "../../ui/status.js";

export function steerBox(watch) {
  if (me.readOnly) return null;
  const label = "Steer the agents";
  const box = h("textarea", { name: "text", required: true, rows: 1, "aria-label": label, placeholder: `${label}…` });
  const whom = h("select", { name: "agent", "aria-label": "Whom to steer" });

  async function send({ text, agent, verb }) {
    const { logged } = await post(`${watch.address}/${verb}`, { text, agentId: agent || undefined });
    if (box.value === text) box.value = "";
    toast(logged === false ? "Sent. It waits for a worker." : "Sent. It is read before the next turn.");
  }

  const hint = "Cut the request or command under way short";
  const interrupt = h(
    "button.button.quiet",
    { type: "submit", name: "verb", value: "interrupt", title: hint },
    "Interrupt",
  );
  const steer = submit("Steer", { name: "verb", value: "steer" });
  const node = form("steer", send, box, h("div.row", whom, h("span.row.aside", interrupt, steer)));

  fill(whom, h("option", { value: "" }, "All agents"));
  watch.onRun((run) => {
    node.hidden = isOver(run) && !box.value;
    const planned = run.plan?.steps.map((step) => step.assignedAgentId) ?? [];
    for (const agent of [...run.steps.map((step) => step.agentId), ...planned]) {
      if (![...whom.options].some((option) => option.value === agent))
        whom.append(h("option", { value: agent }, agent));
    }
  });
  return node;
}
