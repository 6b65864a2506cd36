import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { button } from "./parts.js";

const LINES_AT_ONCE = 1000;

/** Rows of `{ tone, numbers, text }`. A long listing grows on request. */
function listing(rows) {
  const body = h("div.lines");
  const more = button("", showMore, { look: "quiet" });
  function showMore() {
    const next = rows.slice(body.children.length, body.children.length + LINES_AT_ONCE);
    for (const { tone, numbers, text } of next) {
      body.append(
        h(
          "div",
          { class: tone },
          numbers.map((number) => h("i", number)),
          h("span", text),
        ),
      );
    }
    more.textContent = `Show more (${count(rows.length - body.children.length, "line")} left)`;
    more.hidden = body.children.length === rows.length;
  }
  showMore();
  return h("div.listing", body, more);
}

const linesOf = (text) => text.replace(/\n$/, "").split("\n");

export const source = (text) => listing(linesOf(text).map((line, n) => ({ numbers: [n + 1], text: line })));

export function replacement(before, after) {
  const side = (text, tone, sign) => linesOf(text).map((line) => ({ tone, numbers: [], text: sign + line }));
  return listing([...(before ? side(before, "removed", "-") : []), ...(after ? side(after, "added", "+") : [])]);
}

/** One file's unified diff. */
export function diff(patch) {
  const rows = [];
  let before, after;
  for (const text of linesOf(patch)) {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(text);
    if (hunk) [before, after] = [Number(hunk[1]), Number(hunk[2])];
    if (before === undefined && /^(diff --git |--- |\+\+\+ |\w+ file mode 100644)/.test(text)) continue;
    if (hunk || before === undefined || text[0] === "\\") rows.push({ tone: "hunk", numbers: ["", ""], text });
    else if (text[0] === "+") rows.push({ tone: "added", numbers: ["", after++], text });
    else if (text[0] === "-") rows.push({ tone: "removed", numbers: [before++, ""], text });
    else rows.push({ numbers: [before++, after++], text });
  }
  return listing(rows);
}
