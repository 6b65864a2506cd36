import { h } from "../core/dom.js";
import { form, submit, uniqueId } from "./forms.js";
import { button } from "./parts.js";

const FOCUSABLE = "a[href], summary, :is(button, input, select, textarea):enabled";

/** A modal dialog makes the page inert, but would still let Tab out into the browser's own controls. */
function keepFocus(event) {
  const stops = [...event.currentTarget.querySelectorAll(FOCUSABLE)];
  const [edge, next] = event.shiftKey ? [stops[0], stops.at(-1)] : [stops.at(-1), stops[0]];
  if (event.key !== "Tab" || document.activeElement !== edge) return;
  event.preventDefault();
  next.focus();
}

/** `body` is given a function that closes the dialog with a result. Escape closes it with none. */
export function dialog(title, body) {
  return new Promise((resolve) => {
    const id = uniqueId();
    function close(result) {
      resolve(result);
      node.close();
    }
    function onclose() {
      node.remove();
      resolve();
    }
    const dismiss = button("Close", close, { symbol: "close", bare: true, look: "quiet dismiss" });
    const props = { "aria-labelledby": id, onclose, onkeydown: keepFocus };
    const node = h("dialog", props, h("h2", { id }, title), body(close), dismiss);
    document.body.append(node);
    node.showModal();
  });
}

/** A form in a dialog, which stays open until `send` succeeds, and then gives what that gave. */
export function ask(title, fields, label, send) {
  return dialog(title, (close) => {
    const buttons = h("footer.row", button("Cancel", close), submit(label));
    return form("stack", async (values) => close(await send(values)), fields, buttons);
  });
}

export function confirmed(title, text, { yes, no }) {
  return dialog(title, (close) => [
    h("p.muted", text),
    h(
      "footer.row",
      button(no, close),
      button(yes, () => close(true), { look: "danger" }),
    ),
  ]);
}
