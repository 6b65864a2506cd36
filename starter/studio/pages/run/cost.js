import { all } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { count, dollars, number } from "../../core/format.js";
import { coalesced } from "../../core/timing.js";
import { avatar, card, empty, loadInto } from "../../ui/parts.js";

const FIGURES = [
  ["Cost", (usage) => (usage.costUsd ? dollars(usage.costUsd) : "–")],
  ["Tokens in", (usage) => number(usage.inputTokens)],
  ["From cache", (usage) => number(usage.cacheReadInputTokens), "wide"],
  ["Tokens out", (usage) => number(usage.outputTokens), "wide"],
  ["Requests", (usage) => number(usage.requests), "wide"],
];

const size = (usage) => usage.inputTokens + usage.outputTokens;

function caveats({ costUsd, estimatedRequests, lostRequests }) {
  return [
    !costUsd && "These models cost nothing, or have no known price.",
    estimatedRequests > 0 && `The tokens of ${count(estimatedRequests, "request")} are estimates.`,
    lostRequests > 0 && `Up to ${count(lostRequests, "request")} may have been paid for but lost.`,
  ].map((text) => text && h("p.hint", text));
}

function breakdown(total, shares) {
  if (!shares.length) return empty("coin", "Nothing is spent yet", "Tokens and cost are counted after each reply.");
  const row = (share) =>
    h(
      "tr",
      h("td", h("span.row", avatar(share.agentId ?? "run"), h("b", share.agentId ?? "The run"))),
      h("td.wide", share.model),
      h("td.wide", h("span.meter.busy", { style: { "--share": size(share) / size(total) } })),
      FIGURES.map(([, read, look]) => h("td.figure", { class: look }, read(share))),
    );
  const figures = FIGURES.map(([name, , look]) => h("th.figure", { class: look }, name));
  const head = h("tr", h("th", "Agent"), h("th.wide", "Model"), h("th.wide", "Share of tokens"), figures);
  const rows = shares.toSorted((a, b) => size(b) - size(a)).map(row);
  return [
    h(
      "dl.totals",
      FIGURES.map(([name, read]) => h("div.card", h("dt", name), h("dd", read(total)))),
    ),
    card("By agent", h("table.table", h("thead", head), h("tbody", rows))),
    caveats(total),
  ];
}

export function cost(watch) {
  const node = h("div.stack");
  const load = async () => breakdown(watch.run.usage, await all(`${watch.address}/usage`));
  const refresh = coalesced(() => loadInto(node, load, { quietly: true }), 3000);
  loadInto(node, load);
  watch.on("run", refresh);
  return node;
}
