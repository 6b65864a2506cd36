import { get, path, post } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { replacement } from "../../ui/code.js";
import { ask } from "../../ui/dialog.js";
import { field } from "../../ui/forms.js";
import { tag, toast } from "../../ui/parts.js";

function sides({ before, after }) {
  const only = (list, other) => list.filter((item) => !other.includes(item));
  if ([before, after].every(Array.isArray)) [before, after] = [only(before, after), only(after, before)];
  return [before, after].map((value) => [value ?? []].flat().join("\n"));
}

function entry(change) {
  const { agent, field: name, kept } = change;
  const title = h("h3.row", `${agent} › ${name}`, kept && tag("Your edit is kept", "warn"));
  const take = kept && field("Take the role's instead", h("input", { type: "checkbox", name: `${agent}.${name}` }));
  return h("div.difference", title, replacement(...sides(change)), take);
}

/** Shows what the library would change in the saved team, and then saves that as a version. */
export async function syncRoles({ draft, redraw }) {
  if (draft.isUnsaved) throw new Error("Save your changes first. A sync starts from the saved team.");
  const address = path`/teams/${draft.basedOn}/sync`;
  const { changes } = await get(address);
  if (!changes.length) return toast("Every agent is up to date with its role");
  const shown = h("div.stack.role-changes", changes.map(entry));
  const synced = await ask("Sync with the role library", shown, "Sync", (take) =>
    post(address, { take: Object.keys(take), baseVersion: draft.version }),
  );
  if (!synced) return;
  if (!synced.written) return toast("Nothing changed: your edits are kept");
  const { template, version } = await get(path`/teams/${draft.basedOn}`);
  draft.adopt({ template, version, basedOn: draft.basedOn });
  redraw();
  toast(`Synced as version ${version}`);
}
