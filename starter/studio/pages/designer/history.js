import { all, path } from "../../core/api.js";
import { fill, h } from "../../core/dom.js";
import { mayEditTeams } from "../../core/session.js";
import { replacement } from "../../ui/code.js";
import { confirmed } from "../../ui/dialog.js";
import { field, select } from "../../ui/forms.js";
import { button, empty, loadInto, tag, toast, when } from "../../ui/parts.js";

const isBlock = (value) => value?.constructor === Object;

function shown(value) {
  if (value === undefined || value === null) return "";
  return typeof value === "string" ? value : JSON.stringify(value, null, isBlock(value) ? 2 : 0);
}

/** Agents are matched by id, so that adding one does not seem to change all that follow it. */
function comparable({ team: { nodes, edges, ...team }, ...outer }) {
  const brief = ({ from_role: _, ...node }) =>
    Object.fromEntries(Object.entries(node).filter(([, value]) => shown(value)));
  const agents = Object.fromEntries(nodes.map((node) => [node.id, brief(node)]));
  const links = edges.map((edge) => `${edge.from} → ${edge.to}`).join("\n");
  return { ...outer, team, agents, order: nodes.map((node) => node.id).join(", "), edges: links };
}

function differences(before, after, keys = []) {
  if (isBlock(before) && isBlock(after)) {
    return Object.keys({ ...before, ...after }).flatMap((key) => differences(before[key], after[key], [...keys, key]));
  }
  if (shown(before) === shown(after)) return [];
  if ([before, after].every((list) => Array.isArray(list) && !list.some(isBlock))) {
    const [gone, come] = [
      before.filter((item) => !after.includes(item)),
      after.filter((item) => !before.includes(item)),
    ];
    if (gone.length || come.length) [before, after] = [gone.join("\n"), come.join("\n")];
  }
  return h("div.difference", h("h3", keys.join(" › ")), replacement(shown(before), shown(after)));
}

function comparison(draft, versions) {
  const options = [["draft", "The draft"], ...versions.map(({ version }) => [version, `Version ${version}`])];
  const [newer, older] = options.slice(draft.isUnsaved || versions.length < 2 ? 0 : 1);
  const [from, to] = [older, newer].map(([value]) => select(options, { value, onchange: draw }));
  const result = h("div.stack");
  function draw() {
    const templateOf = ({ selectedIndex }) => comparable(versions[selectedIndex - 1]?.template ?? draft.template);
    const found = differences(templateOf(from), templateOf(to));
    fill(result, found.length ? found : h("p.muted", "These two are the same."));
  }
  draw();
  return h("div.stack", h("div.pair", field("Compare", from), field("With", to)), result);
}

function entry({ draft, redraw }, { version, note, author, createdAt, template }) {
  async function restore() {
    const choices = { yes: "Restore", no: "Keep editing" };
    if (draft.isUnsaved && !(await confirmed("Replace the draft?", "Your changes will be lost.", choices))) return;
    Object.assign(draft, { template: structuredClone(template), unparsed: null });
    draft.edited();
    redraw();
    toast(`Version ${version} is now the draft. Save to keep it.`);
  }
  const isCurrent = version === draft.version;
  const restorer =
    mayEditTeams() && button("Restore", restore, { look: "small", "aria-label": `Restore version ${version}` });
  return h(
    "li.row",
    h("b", `Version ${version}`),
    isCurrent && tag("Current", "good"),
    h("span.clip", note),
    h("span.facts.aside", author && h("span", author), h("span", when(createdAt))),
    (!isCurrent || draft.isUnsaved) && restorer,
  );
}

export function history(designer) {
  const { draft } = designer;
  if (!draft.version) return empty("clock", "No versions yet", "Each save keeps one, to compare with or go back to.");
  const node = h("div.stack.loose");
  loadInto(node, async () => {
    const versions = await all(path`/teams/${draft.basedOn}/versions`);
    return [
      h(
        "ul.versions",
        versions.map((version) => entry(designer, version)),
      ),
      comparison(draft, versions),
    ];
  });
  return node;
}
