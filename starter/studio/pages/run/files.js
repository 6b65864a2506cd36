import { get } from "../../core/api.js";
import { fill, h, redrawing } from "../../core/dom.js";
import { bytes } from "../../core/format.js";
import { coalesced } from "../../core/timing.js";
import { select } from "../../ui/forms.js";
import { button, empty, loadInto } from "../../ui/parts.js";
import { fileView } from "./file-view.js";

const CHANGES = { added: ["A", "good"], changed: ["M", "warn"], deleted: ["D", "bad"] };
const SCOPES = [
  ["changed", "Changed by this run"],
  ["all", "All files"],
];

export function files(watch, page) {
  const [list, viewer] = [h("div.choices"), h("section.card.viewer")];
  const scope = select(SCOPES, { "aria-label": "Which files" });
  const more = button("Show more files", () => refresh(pages++), { look: "quiet" });
  const layout = h("div.files", h("nav.card", { "aria-label": "Files" }, h("header", scope), list, more), viewer);
  const node = h("div");
  let [found, pages, chosen] = [[], 1, page.query.file];

  const drawViewer = redrawing(viewer, (file) =>
    file ? fileView(watch, file) : empty("folder", "No files yet", "They show here as each step ends."),
  );
  const drawList = redrawing(list, (_, shown) => found.map((file) => row(file, shown)));

  function row({ path, size, change }, shown) {
    const [letter, tone] = CHANGES[change] ?? [];
    function onclick() {
      page.remember({ file: (chosen = path) });
      draw();
    }
    const props = { type: "button", title: path, "data-row": true, "data-key": path, "aria-pressed": path === shown };
    const sign = h("b.sign", { class: tone, role: "img", "aria-label": change ?? "unchanged" }, letter);
    return h("button", { ...props, onclick }, sign, h("span.clip", path), h("span.hint.aside", bytes(size)));
  }

  function draw() {
    const file = found.find(({ path }) => path === chosen) ?? found[0];
    chosen = file?.path ?? chosen;
    drawList(found, chosen);
    drawViewer(file, watch.run.finishedAt);
  }

  async function load() {
    const [rows, query] = [[], { changed: scope.value === "changed", limit: 200, page: null }];
    for (let n = 0; n < pages && (query.page || !n); n++) {
      const { data, nextPage } = await get(`${watch.address}/files`, query);
      rows.push(...data);
      query.page = nextPage;
    }
    [found, more.hidden] = [rows, !query.page];
    draw();
    return layout;
  }

  const refresh = coalesced(async () => (await load()).parentNode || fill(node, layout), 500);
  scope.addEventListener("change", refresh);
  watch.on("logged", (event) => ["workspace.recorded", "session.status_terminated"].includes(event.type) && refresh());
  loadInto(node, load);
  return node;
}
