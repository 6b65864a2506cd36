import { all, path, post, send } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { ask, confirmed, dialog } from "../../ui/dialog.js";
import { field, select } from "../../ui/forms.js";
import { bullets, toast, when } from "../../ui/parts.js";

const TYPES = [
  ["long_term", "Long-term"],
  ["working", "Working"],
];

const named = (names) => names.map((name) => [name, name]);

export function textOf({ content, keyDecisions }) {
  return [
    content ? h("p.verbatim", content) : h("p.muted", "The text was erased."),
    keyDecisions?.length > 0 && h("div", h("p.overline", "Key decisions"), bullets(keyDecisions)),
  ];
}

/** As a datetime-local control spells it. */
function localTime(time) {
  const date = new Date(time);
  return new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

const textField = (value) => field("Text", h("textarea", { name: "content", rows: 6, required: true, value }));

function noteFields({ agentId, relevanceScore = 1, expiresAt }) {
  const relevance = { type: "number", min: 0, max: 1, step: "any", required: true, value: relevanceScore };
  const expiry = { type: "datetime-local", value: expiresAt && localTime(expiresAt) };
  return [
    h(
      "div.pair",
      field("Agent", h("input", { name: "agentId", value: agentId }), "Empty for all agents."),
      field("Relevance", h("input", { name: "relevanceScore", ...relevance }), "At 0 it is never offered."),
    ),
    field("Expires", h("input", { name: "expiresAt", ...expiry }), "Empty for never."),
  ];
}

function asNote(values, was) {
  const isAsBefore = was && values.expiresAt === localTime(was);
  const expiresAt = isAsBefore ? was : values.expiresAt ? new Date(values.expiresAt).toISOString() : null;
  return { ...values, agentId: values.agentId.trim() || null, relevanceScore: +values.relevanceScore, expiresAt };
}

export function add(projects, project = projects[0]) {
  const kinds = [
    ["memory", "Memory"],
    ["lesson", "Lesson"],
  ];
  const place = h(
    "div.pair",
    field("Project", select(named(projects), { name: "project", value: project || projects[0] })),
    field("Kind", select(kinds, { name: "kind" })),
  );
  return ask("Add to memory", [textField(), place, noteFields({})], "Add", (values) => post("/memory", asNote(values)));
}

export function edit(entry, name) {
  const save = (body) => send("PATCH", `/memory/${entry.id}`, { body: { ...body, baseVersion: entry.version } });
  if (entry.kind === "summary") {
    const decisions = h("textarea", { name: "decisions", rows: 4, value: entry.keyDecisions?.join("\n") });
    const fields = [textField(entry.content), field("Key decisions", decisions, "One on each line.")];
    return ask(`Edit ${name.toLowerCase()}`, fields, "Save", ({ content, decisions }) =>
      save({ content, keyDecisions: decisions.split("\n").filter((line) => line.trim()) }),
    );
  }
  const type = entry.memoryType && field("Type", select(TYPES, { name: "memoryType", value: entry.memoryType }));
  const fields = [textField(entry.content), type, noteFields(entry)];
  return ask(`Edit ${name.toLowerCase()}`, fields, "Save", (values) => save(asNote(values, entry.expiresAt)));
}

export function share(entry, name, projects) {
  const fields = [
    field("Project", select(named(projects), { name: "project" }), "It gets a copy of its own."),
    field("Forget the original", h("input", { type: "checkbox", name: "move", checked: !entry.projectId })),
  ];
  return ask(`Share ${name.toLowerCase()}`, fields, "Share", async ({ project, move }) => {
    await post(`/memory/${entry.id}/share`, { project, move: Boolean(move) });
    toast(`Shared with ${project}.`);
  });
}

export async function versions(entry, name) {
  const found = await all(`/memory/${entry.id}/versions`);
  const version = (old) =>
    h(
      "li",
      h("p.facts", h("span", `Version ${old.version}`), h("span", `${old.action} by ${old.actor}`), when(old.updatedAt)),
      textOf(old),
    );
  dialog(`Versions of ${name.toLowerCase()}`, () => h("ol.stack", found.map(version)));
}

export async function erase(entry, name) {
  const warning = "The text of every version is blanked, and cannot be restored.";
  if (!(await confirmed(`Erase ${name.toLowerCase()}?`, warning, { yes: "Erase for good", no: "Keep" }))) return;
  const { runs, copies } = await post(`/memory/${entry.id}/erase`);
  if (!runs.length && !copies.length) return toast(`${name} is erased.`);
  dialog(`${name} is erased`, (close) => [
    h("p.muted", "These still hold the text. Delete the runs and erase the copies to be rid of it."),
    bullets([
      ...runs.map((run) => h("a", { href: path`#/runs/${run}`, onclick: close }, run)),
      ...copies.map((copy) => `The copy ${copy}`),
    ]),
  ]);
}
