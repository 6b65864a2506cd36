import { all, send } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { go } from "../core/router.js";
import { mayEditTeams, me } from "../core/session.js";
import { field, form, submit } from "../ui/forms.js";
import { callout, empty, heading, link } from "../ui/parts.js";
import { generated } from "./designer/generated.js";

const BRIEF = "longshift.brief";

function tick({ id, label, covered }) {
  return field(label, h("input", { type: "checkbox", value: id }), !covered && "No role in the library does this.");
}

function modelField() {
  const hint = me.defaultModel ? "Empty is the server's." : "The server has no default model. “local” needs no key.";
  return field("Model that designs it", h("input", { name: "model", placeholder: me.defaultModel ?? "" }), hint);
}

export default async function quickCreate({ signal }) {
  if (!mayEditTeams()) return empty("shield", "This token cannot create teams", "It is read-only or scoped.");
  const needs = h("fieldset.needs", h("legend", "It needs"), (await all("/quick-create/needs")).map(tick));
  const brief = h("textarea.tall", {
    name: "brief",
    required: true,
    autofocus: true,
    placeholder: "Say what it is to make, and name the files that you expect.",
    value: sessionStorage.getItem(BRIEF),
    oninput: () => sessionStorage.setItem(BRIEF, brief.value),
  });
  const progress = h("div.progress-note", { role: "status" });

  async function create({ model }) {
    const ticked = [...needs.querySelectorAll(":checked")].map((box) => box.value);
    const body = { brief: brief.value, needs: ticked, model: model.trim() || undefined };
    fill(progress, callout("idle", "Designing the team", h("p", "A local model may take a minute.")));
    const designed = await send("POST", "/quick-create", { body, signal }).finally(() => fill(progress));
    generated.keep(designed.template);
    sessionStorage.removeItem(BRIEF);
    go("/teams?from=brief");
  }

  const fields = form(
    "card.body.stack",
    create,
    field("What is the team for?", brief),
    needs,
    modelField(),
    progress,
    h("div.row.end", link("Start from nothing", "#/teams", { look: "quiet" }), submit("Design the team")),
  );
  const about = "A model picks roles from the library. You can change all of it before you save.";
  return h("div.page", heading("Quick Create", about), h("div.quick-create", fields));
}
