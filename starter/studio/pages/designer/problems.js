// The server's verdict on the draft: as a list, and at the fields that it names.

import { fill, h } from "../../core/dom.js";
import { count } from "../../core/format.js";
import { bullets, callout, loading } from "../../ui/parts.js";

export function findingsOf(verdict) {
  const parsed = (tone) => (line) => {
    const [, path, text] = /^([\w.[\]]+): (.*)/s.exec(line) ?? [line, "", line];
    return { path, text, tone };
  };
  return verdict ? [...verdict.problems.map(parsed("bad")), ...verdict.warnings.map(parsed("warn"))] : [];
}

export const isWithin = (path, outer) => path === outer || [".", "["].some((next) => path.startsWith(outer + next));

/** The narrowest place on show that holds a path. */
export function placeOf(root, path) {
  return [...root.querySelectorAll("[data-path]")].findLast((place) => isWithin(path, place.dataset.path));
}

export function markFields(root, verdict) {
  const placed = Map.groupBy(findingsOf(verdict), ({ path }) => placeOf(root, path));
  for (const place of root.querySelectorAll("[data-path]")) {
    const findings = placed.get(place) ?? [];
    const line = ({ text, tone }) => h("p", { class: tone }, text);
    fill(place.querySelector(".problems"), findings.map(line));
    const control = place.querySelector(":scope > :is(input, select, textarea)");
    if (control) control.ariaInvalid = findings.some(({ tone }) => tone === "bad") ? "true" : null;
  }
}

export function summary(verdict, reveal) {
  if (!verdict) return loading();
  const entry = ({ path, text }) => [
    path && h("button.path", { type: "button", "data-key": path, onclick: () => reveal(path) }, path),
    ` ${text}`,
  ];
  const { bad, warn } = Object.groupBy(findingsOf(verdict), ({ tone }) => tone);
  const grants = verdict.grants.map(({ node, tool, reason }) => [node, " gets ", h("code", tool), `: ${reason}`]);
  return [
    bad ? callout("bad", count(bad.length, "problem"), bullets(bad.map(entry))) : callout("good", "Ready to run"),
    warn && callout("warn", count(warn.length, "warning"), bullets(warn.map(entry))),
    grants.length > 0 && callout("idle", "Added on saving", bullets(grants)),
  ];
}
