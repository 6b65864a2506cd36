// The server parses Markdown into a tree of plain elements. Until that arrives, or if it never does, the text shows.

import { post } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { ELSEWHERE } from "./parts.js";

const MOST_CHARACTERS = 100_000;
const MOST_TEXTS = 200;
const TAGS = new Set("p h1 h2 h3 h4 h5 h6 ul ol li blockquote pre code em strong s hr br".split(" "));
const TABLE_TAGS = new Set("table thead tbody tr th td".split(" "));

const queue = [];

function build(node) {
  if (typeof node === "string") return node;
  const { tag, href, start } = node;
  const children = node.children.map(build);
  if (tag === "a" && /^https?:\/\//i.test(href)) return h("a", { href, title: href, ...ELSEWHERE }, children);
  return h(TAGS.has(tag) || TABLE_TAGS.has(tag) ? tag : "span", { start }, children);
}

/** What one drawing of a page asks for goes in as few requests as the server's limits allow. */
function renderQueue() {
  while (queue.length) {
    let room = MOST_CHARACTERS;
    const over = queue.findIndex(({ text }, n) => (room -= text.length) < 0 || n === MOST_TEXTS);
    const batch = queue.splice(0, over < 0 ? queue.length : over);
    post("/markdown", { texts: batch.map(({ text }) => text.toWellFormed()) }).then(
      (trees) => batch.forEach(({ node }, n) => fill(node, trees[n].map(build)).classList.remove("plain")),
      () => {},
    );
  }
}

export function markdown(text) {
  const node = h("div.prose.plain", text);
  if (text.length <= MOST_CHARACTERS && queue.push({ node, text }) === 1) queueMicrotask(renderQueue);
  return node;
}
