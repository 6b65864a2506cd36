import { all, get, request } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { bytes } from "../../core/format.js";
import { diff, source } from "../../ui/code.js";
import { markdown } from "../../ui/markdown.js";
import { avatar, button, empty, folded, loadInto, when } from "../../ui/parts.js";
import { tabs } from "../../ui/tabs.js";

const LARGEST_SHOWN = 1_000_000;
const PICTURE = /\.(png|jpe?g|gif|webp|avif|svg)$/i;
const PLAYERS = { video: /\.(mp4|webm)$/i, audio: /\.(wav|mp3|m4a|ogg|flac)$/i };

const playerOf = (path) => Object.keys(PLAYERS).find((tag) => PLAYERS[tag].test(path));
const content = (watch, { path }) => request("GET", `${watch.address}/files/content`, { query: { path } });

async function asText(watch, file, draw) {
  if (file.size > LARGEST_SHOWN) return empty("file", "Too large to show", `Download it: it is ${bytes(file.size)}.`);
  const text = await (await content(watch, file)).text();
  return text.includes("\0") ? empty("file", "This is not text", "Download it to open it.") : draw(text);
}

/** An agent's page runs without `allow-same-origin`, so it can reach neither the token nor this document. */
async function preview(watch, { path }) {
  const { url } = await get(`${watch.address}/preview`);
  const src = url + path.split("/").map(encodeURIComponent).join("/");
  if (PICTURE.test(path)) return h("div.picture", h("img", { src, alt: path }));
  if (playerOf(path)) return h("div.picture", h(playerOf(path), { src, controls: true, "aria-label": path }));
  return h("iframe", { sandbox: "allow-scripts", referrerpolicy: "no-referrer", title: `Preview of ${path}`, src });
}

async function changes(watch, { path }) {
  return diff((await get(`${watch.address}/diff`, { path })).diff);
}

async function versions(watch, { path }) {
  const found = await all(`${watch.address}/artifacts`, { path });
  const entry = ({ version, agentId, writtenAt, diff: patch }) => {
    const summary = [h("b", `Version ${version}`), avatar(agentId), agentId, h("span.hint.aside", when(writtenAt))];
    return folded("tool", summary, () => diff(patch));
  };
  return found.length ? h("div.body.entries", found.reverse().map(entry)) : empty("clock", "No agent wrote a version");
}

/** Saved as plain bytes: a blob's address has the Studio's origin, so it must never be opened as a page. */
async function download(watch, file) {
  const data = await (await content(watch, file)).blob();
  const href = URL.createObjectURL(new Blob([data], { type: "application/octet-stream" }));
  h("a", { href, download: file.path.split("/").at(-1) }).click();
  URL.revokeObjectURL(href);
}

export function fileView(watch, file) {
  const exists = file.change !== "deleted";
  const prose = () => asText(watch, file, (text) => h("div.document", markdown(text)));
  const isFramed = /\.html?$/i.test(file.path) || PICTURE.test(file.path) || playerOf(file.path);
  const loaders = {
    Preview: exists && (isFramed ? preview : /\.(md|markdown)$/i.test(file.path) && prose),
    Changes: file.change && changes,
    Source: exists && (() => asText(watch, file, source)),
    Versions: file.change && versions,
  };
  const loaded = (load) => () => {
    const node = h("div.sheet", { tabindex: 0 });
    loadInto(node, () => load(watch, file));
    return node;
  };
  const panels = Object.entries(loaders).flatMap(([name, load]) => (load ? [[name, loaded(load)]] : []));
  const { list, panel } = tabs("Views of the file", Object.fromEntries(panels), { look: "segments" });
  const save =
    exists && button("Download", () => download(watch, file), { symbol: "download", bare: true, look: "quiet" });
  return [h("header", h("h2.clip", file.path), h("span.row.aside", list, save)), panel];
}
