import { get, path, send } from "../../core/api.js";
import { h, redrawing } from "../../core/dom.js";
import { go } from "../../core/router.js";
import { mayEditTeams, me } from "../../core/session.js";
import { ask } from "../../ui/dialog.js";
import { field } from "../../ui/forms.js";
import { bullets, button, callout, link, tag, toast } from "../../ui/parts.js";
import { syncRoles } from "./role-sync.js";

const slug = (name) =>
  name
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, "-")
    .replace(/^-|-$/g, "");

function idField({ template, basedOn }) {
  const own = slug(String(template.name ?? ""));
  const suggested = own === basedOn ? `my-${own}` : own;
  return field(
    "Team id",
    h("input.mono", { name: "id", required: true, value: suggested }),
    "Small letters, digits and dashes. Runs name the team by it.",
  );
}

async function store(draft, values) {
  const id = values.id?.trim() ?? draft.basedOn;
  const { template, basedOn, version } = draft;
  try {
    return await send("PUT", path`/teams/${id}`, {
      body: { template, basedOn, baseVersion: version, note: values.note || null },
    });
  } catch (error) {
    if (error.status !== 409 || !version) throw error;
    draft.version = (await get(path`/teams/${id}`)).version;
    draft.edited();
    const advice = `Someone saved version ${draft.version} meanwhile. Compare it under History, or save again over it.`;
    throw new Error(advice, { cause: error });
  }
}

async function save({ draft, redraw }) {
  if (draft.unparsed !== null) throw new Error("The JSON tab holds text that is not a template. Mend it first.");
  await draft.check();
  if (draft.verdict?.problems.length) throw new Error(`Not saved. ${draft.verdict.problems[0]}`);
  const isNew = !draft.version;
  const note = field("Note", h("input", { name: "note" }), "What changed, for the history.");
  const [title, fields] = isNew ? ["Save as a new team", [idField(draft), note]] : ["Save a new version", note];
  const saved = await ask(title, fields, "Save team", (values) => store(draft, values));
  if (!saved) return;
  draft.adopt({ template: saved.template, basedOn: saved.id, version: saved.version });
  toast(`Saved as version ${saved.version}`);
  if (isNew) go(path`/teams/${saved.id}`);
  else redraw();
}

export function header(designer) {
  const { draft } = designer;
  const node = h("div.stack.designer-head");
  const draw = redrawing(node, (name, version, isUnsaved, notes) => {
    const origin = draft.basedOn ? "Shipped. Saving makes your own copy." : "Not saved yet";
    const facts = [draft.basedOn, version ? `Version ${version}` : origin].map((fact) => fact && h("span", fact));
    const run = draft.basedOn && link("Run", path`#/new?template=${draft.basedOn}`, { symbol: "play" });
    const saver = button("Save", () => save(designer), { look: "primary", disabled: Boolean(version) && !isUnsaved });
    const syncer = Boolean(version) && button("Sync roles", () => syncRoles(designer), { look: "quiet" });
    const actions = !me.readOnly && h("div.row", mayEditTeams() ? [syncer, run, saver] : run);
    const about = h("div.row.wrap", h("span.facts", facts), isUnsaved && tag("Unsaved changes", "warn"));
    return [
      h("header.heading", h("div", h("h1", name || "Untitled team"), about), actions),
      notes.length > 0 && callout("warn", "Generation notes", bullets(notes)),
    ];
  });
  const update = () => draw(draft.template.name, draft.version, draft.isUnsaved, draft.notes);
  draft.on("edit", update);
  draft.on("verdict", update);
  update();
  return node;
}
