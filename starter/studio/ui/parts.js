// The small pieces that every page is made of.

import { fill, h } from "../core/dom.js";
import { ago, moment } from "../core/format.js";
import { icon } from "./icons.js";

const TOAST_MILLISECONDS = 6000;

export function toast(text, tone = "good") {
  const node = h("div.toast", { class: tone }, icon(tone === "bad" ? "alert" : "done"), h("span", text));
  document.querySelector("#toasts").append(node);
  setTimeout(() => node.remove(), TOAST_MILLISECONDS);
}

/** While its action is under way a button ignores presses, and an action that fails says why. */
export function button(label, action, { look, symbol, bare, ...props } = {}) {
  async function onclick() {
    if (node.ariaBusy) return;
    node.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      toast(error.message, "bad");
    } finally {
      node.ariaBusy = null;
    }
  }
  const named = bare && { "aria-label": label, title: label };
  const all = { type: "button", class: [look, bare && "bare"], "data-key": label, onclick, ...named, ...props };
  const node = h("button.button", all, symbol && icon(symbol), !bare && label);
  return node;
}

export function link(label, href, { look, symbol, ...props } = {}) {
  return h("a.button", { href, class: look, "data-key": label, ...props }, symbol && icon(symbol), label);
}

export const ELSEWHERE = { target: "_blank", rel: "noopener noreferrer" };

export const tag = (text, tone) => h("span.tag", { class: tone }, text);

export const when = (time) => h("time", { datetime: time, title: moment(time) }, ago(time));

setInterval(() => {
  for (const node of document.querySelectorAll("time[datetime]")) node.textContent = ago(node.dateTime);
}, 30_000);

/** An agent has the same colour everywhere. */
export function avatar(name) {
  const hue = [...name.toLowerCase()].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 360, 7);
  return h("span.avatar", { style: { "--hue": hue }, "aria-hidden": true }, [...name][0]);
}

export function heading(title, about, ...actions) {
  return h("header.heading", h("div", h("h1", title), about && h("p.muted", about)), h("div.row", actions));
}

export function card(title, body, ...aside) {
  return h("section.card", { "aria-label": title }, h("header", h("h2", title), aside), body);
}

export function callout(tone, title, ...body) {
  const symbol = { good: "done", bad: "failed", warn: "alert" }[tone] ?? "info";
  return h("div.callout", { class: tone }, icon(symbol), h("div", title && h("strong", title), body));
}

export const bullets = (items) =>
  h(
    "ul.bullets",
    items.map((item) => h("li", item)),
  );

export function empty(symbol, title, text, ...actions) {
  return h("div.empty", h("span.emblem", icon(symbol)), h("h2", title), text && h("p.muted", text), actions);
}

export const loading = () => h("div.loading", { role: "status", "aria-label": "Loading" }, h("i"), h("i"), h("i"));

export function failure(error, retry) {
  if (error.status === undefined) reportError(error); // Not the server's refusal, but a fault of ours.
  const title = error.status === 404 ? "Not found" : "That did not load";
  const words = error.message.split("`").map((part, n) => (n % 2 ? h("code", part) : part));
  return h("div", { role: "alert" }, empty("alert", title, words, button("Try again", retry)));
}

const newestLoad = new WeakMap();

/** Fill `node` with what `load` gives, or with why it failed. Of several loads the last one begun wins. */
export async function loadInto(node, load, { quietly = false } = {}) {
  const turn = {};
  newestLoad.set(node, turn);
  if (!quietly) fill(node, loading());
  const content = await load().catch((error) => failure(error, () => loadInto(node, load)));
  if (newestLoad.get(node) === turn) fill(node, content);
}

/** A disclosure whose body is made when it is first opened. */
export function folded(selector, summary, body) {
  const node = h(`details.${selector}`, h("summary", icon("chevron"), summary));
  node.addEventListener("toggle", () => node.append(body()), { once: true });
  return node;
}
