// What the forms that start a run have in common.

import { path, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { go } from "../core/router.js";
import { me } from "../core/session.js";
import { field } from "./forms.js";

export function modelField() {
  const hint = me.defaultModel
    ? "Replaces the team's models for this run."
    : "The server has no default model. Name one, unless the team does. “local” needs no key.";
  return field("Model", h("input", { name: "model" }), hint);
}

/** Starts a run and goes to it. The same request keeps its key, so a repeat after a lost answer starts no second. */
export function starter(address) {
  const keys = new Map();
  return async (request, model) => {
    const body = { ...request, overrides: model.trim() ? { modelId: model.trim() } : undefined, sourceAgent: "ui" };
    const sent = JSON.stringify(body);
    if (!keys.has(sent)) keys.set(sent, crypto.getRandomValues(new Uint32Array(4)).join("-"));
    const run = await send("POST", address, { body, headers: { "Idempotency-Key": keys.get(sent) } });
    go(path`/runs/${run.id}`);
  };
}
