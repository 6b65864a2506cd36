import { path, post, send } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { count, moment } from "../../core/format.js";
import { me } from "../../core/session.js";
import { button, tag, toast, when } from "../../ui/parts.js";
import { edit, erase, share, textOf, versions } from "./dialogs.js";

const NAMES = { memory: "Memory", summary: "Summary", lesson: "Lesson" };
const SORTS = { working: "Working", long_term: "Long-term", gate: "From a failed gate", steer: "From a steer" };

function lapse({ state, expiresAt }) {
  if (state !== "active") return state === "erased" ? "Erased" : "Forgotten";
  return expiresAt && new Date(expiresAt) <= Date.now() && "Expired";
}

function facts(entry) {
  const isNote = entry.kind !== "summary";
  const known = [
    entry.projectId ? entry.project : `${entry.project} (deleted)`,
    SORTS[entry.memoryType ?? entry.origin],
    isNote && (entry.agentId ? `For ${entry.agentId}` : "For all agents"),
    entry.relevanceScore < 1 && `Relevance ${entry.relevanceScore}`,
    entry.timesSeen > 1 && `Seen ${entry.timesSeen} times`,
    entry.expiresAt && !lapse(entry) && `Until ${moment(entry.expiresAt)}`,
    count(entry.tokenCount, "token"),
    when(entry.updatedAt),
    entry.projectId && entry.sourceRun && h("a", { href: path`#/runs/${entry.sourceRun}` }, "Its run"),
  ];
  return h(
    "p.facts",
    known.map((fact) => fact && h("span", fact)),
  );
}

/** `reload` is called after each change. */
export function entryCard(entry, projects, reload) {
  const [address, name] = [`/memory/${entry.id}`, `${NAMES[entry.kind]} ${entry.id}`];
  const others = projects.filter((project) => !entry.projectId || project !== entry.project);
  const look = { look: "quiet small" };
  const changing = (label, change) =>
    !me.readOnly && button(label, () => change().then(reload), { ...look, "data-key": `${label} ${entry.id}` });
  const forget = () => send("DELETE", address).then(() => toast(`${name} is no longer offered.`));
  const actions = [
    button("Versions", () => versions(entry, name), look),
    entry.state === "active" && changing("Edit", () => edit(entry, name)),
    entry.state === "active" && others.length > 0 && changing("Share", () => share(entry, name, others)),
    entry.state !== "erased" &&
      (lapse(entry) ? changing("Restore", () => post(`${address}/restore`)) : changing("Forget", forget)),
    entry.state !== "erased" && changing("Erase", () => erase(entry, name)),
  ];
  return h(
    "article.card",
    { "aria-label": name },
    h(
      "header.row.wrap",
      h("h2", name),
      lapse(entry) && tag(lapse(entry), "idle"),
      h("div.row.wrap.aside", { style: { gap: "0" } }, actions),
    ),
    h("div.body.stack", textOf(entry), facts(entry)),
  );
}
