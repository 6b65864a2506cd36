import { fill } from "./core/dom.js";
import { preload, startRouter } from "./core/router.js";
import { enter, hasCode } from "./core/session.js";
import { watchQuestions } from "./core/waiting.js";
import { pages } from "./pages.js";
import { failure } from "./ui/parts.js";
import { shell } from "./ui/shell.js";
import { listenForShortcuts } from "./ui/shortcuts.js";

const app = document.querySelector("#app");

// A sign-in link that is opened in a tab which shows the Studio changes only the fragment.
addEventListener("hashchange", () => hasCode() && location.reload());

preload(pages);
try {
  await enter();
  const { node, outlet, onPage } = shell(pages);
  fill(app, node);
  startRouter(pages, outlet, onPage);
  listenForShortcuts(pages);
  watchQuestions();
} catch (error) {
  if (error.status === 401) fill(app, (await import("./pages/sign-in.js")).default(error.message));
  else
    fill(
      app,
      failure(error, () => location.reload()),
    );
}
