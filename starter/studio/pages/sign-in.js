import { send, token } from "../core/api.js";
import { h } from "../core/dom.js";
import { field, form, submit } from "../ui/forms.js";
import { callout } from "../ui/parts.js";

async function signIn(values) {
  const bearer = values.token.trim();
  await send("GET", "/me", { bearer });
  token.set(bearer);
  location.reload();
}

export default function signInPage(reason) {
  document.title = "Sign in · Longshift";
  const box = h("input", { name: "token", type: "password", required: true, pattern: "[ -~]+", autocomplete: "off" });
  return h(
    "main.sign-in",
    h(
      "div.card.stack",
      h("img", { src: "/studio/icon.svg", alt: "" }),
      h("h1", "Sign in to Longshift"),
      reason && callout("warn", "", reason),
      h("p.muted", "Run this in a terminal:"),
      h("pre.output", "longshift open"),
      form("stack", signIn, field("Or paste a token", box, "It is kept in this browser only."), submit("Sign in")),
    ),
  );
}
