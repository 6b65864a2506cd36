import { all, get, path, post } from "../../core/api.js";
import { h, redrawing } from "../../core/dom.js";
import { go } from "../../core/router.js";
import { coalesced } from "../../core/timing.js";
import { ask } from "../../ui/dialog.js";
import { field, uniqueId } from "../../ui/forms.js";
import { ELSEWHERE, link } from "../../ui/parts.js";
import { isOver } from "../../ui/status.js";

/** The shallowest folder that has an index.html. */
function likelySite(files) {
  const pages = files.map((file) => file.path.split("/")).filter((parts) => parts.at(-1) === "index.html");
  const [top] = pages.sort((a, b) => a.length - b.length);
  return top?.slice(0, -1).join("/") || ".";
}

export async function publish({ run, address }) {
  const [known, files] = await Promise.all([all("/deployments"), get(`${address}/files`, { limit: 1000 })]);
  const earlier = known.find(({ versions }) => versions[0].project === run.project);
  const last = earlier?.versions[0] ?? { path: likelySite(files.data.filter((file) => file.change !== "deleted")) };
  const list = uniqueId();
  const input = (name, value, more) => h("input", { name, value, autocomplete: "off", ...more });
  const fields = [
    field("Name", input("name", earlier?.name, { required: true, list }), "One that exists gets a new version."),
    h(
      "datalist",
      { id: list },
      known.map(({ name }) => h("option", { value: name })),
    ),
    field("Folder", input("path", last.path, { required: true })),
    h(
      "div.pair",
      field("Command", input("command", last.command), "For an app. Empty serves the files."),
      field("Port", input("port", last.port, { type: "number", min: 1, max: 65535 }), "Where the app listens."),
    ),
  ];
  const made = await ask("Publish", fields, "Publish", ({ command, port, ...rest }) =>
    post("/deployments", { ...rest, run: run.id, command: command.trim() || null, port: Number(port) || null }),
  );
  if (made) go(path`/deployments/${made.name}`);
}

/** Links to what the run's agents are showing now. */
export function livePreviews(watch) {
  const node = h("span.unboxed");
  const draw = redrawing(node, (previews) =>
    previews.map(({ agentId, url }) => {
      const label = previews.length > 1 ? `Preview of ${agentId}` : "Live preview";
      return link(label, url, { symbol: "screen", look: "primary", ...ELSEWHERE });
    }),
  );
  const load = coalesced(async () => draw(isOver(watch.run) ? [] : await all(`${watch.address}/live-previews`)), 0);
  watch.on("logged", (event) => event.type === "deployment.preview_opened" && load());
  watch.on("run", (run) => isOver(run) && load());
  load();
  return node;
}
