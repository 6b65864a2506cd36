import { all, get, path, post, send } from "../core/api.js";
import { h, redrawing } from "../core/dom.js";
import { bytes, clock, count, moment } from "../core/format.js";
import { go } from "../core/router.js";
import { me } from "../core/session.js";
import { every } from "../core/timing.js";
import { confirmed } from "../ui/dialog.js";
import { ELSEWHERE, button, callout, card, empty, heading, link, tag } from "../ui/parts.js";

const TONES = { live: "good", starting: "busy", restarting: "warn", offline: "warn", failed: "bad", stopped: "idle" };

const isOn = ({ status }) => ["live", "restarting", "offline"].includes(status);

function state({ status, pending, version, url, restarts }) {
  const facts = [
    url && h("a", { href: url, "data-key": url, ...ELSEWHERE }, url.replace("http://", "")),
    version && `Version ${version}`,
    restarts > 0 && count(restarts, "restart"),
  ];
  return h(
    "div.row.wrap",
    tag(status[0].toUpperCase() + status.slice(1), TONES[status]),
    pending && tag("Changing", "busy"),
    h(
      "span.facts",
      facts.map((fact) => fact && h("span", fact)),
    ),
  );
}

function tile(deployment) {
  const { name, url } = deployment;
  return h(
    "article.card.team",
    { "aria-label": name },
    h("h2", name),
    state(deployment),
    h(
      "footer.row",
      link("Details", path`#/deployments/${name}`, { "data-row": true, "data-key": name }),
      isOn(deployment) && link("Open", url, { look: "quiet", symbol: "external", ...ELSEWHERE }),
    ),
  );
}

async function everyDeployment(signal) {
  const list = h("div.stack");
  const draw = redrawing(list, (found) =>
    found.length ? found.map(tile) : empty("globe", "Nothing is published", "Press Publish on the page of a run."),
  );
  const load = async () => draw(await all("/deployments"));
  await load();
  every(3000, () => document.hidden || load(), signal);
  return h("div.page.narrow", heading("Deployments", "Sites and apps that runs made, served on this machine."), list);
}

function versionRow(version, isServed, order) {
  const { number, run, command, files, size, leftOut, error, createdAt } = version;
  const serve = () => order("rollback", { to: number });
  const facts = [
    h("a", { href: path`#/runs/${run}` }, moment(createdAt)),
    version.path !== "." && version.path,
    `${count(files, "file")}, ${bytes(size)}`,
  ];
  return h(
    "tr",
    h("td", h("strong", `v${number}`)),
    h(
      "td.about",
      h(
        "span.facts",
        facts.map((fact) => fact && h("span", fact)),
      ),
      command && h("code", command),
      leftOut.length > 0 && h("p.muted", `Left out as secrets: ${leftOut.join(", ")}`),
      error && h("p.muted", error),
    ),
    h(
      "td.figure",
      isServed
        ? tag("Served", "good")
        : !me.readOnly && button("Serve", serve, { "aria-label": `Serve version ${number}`, "data-key": number }),
    ),
  );
}

function controls(deployment, order, remove) {
  const canRollBack = deployment.versions.some(({ number, wasLive }) => wasLive && number < deployment.version);
  return [
    canRollBack && button("Roll back", () => order("rollback")),
    isOn(deployment)
      ? button("Stop", () => order("stop"), { symbol: "stop", "data-key": "power" })
      : button("Start", () => order("start"), { symbol: "play", "data-key": "power" }),
    button("Remove", remove, { symbol: "trash", look: "quiet" }),
  ];
}

async function oneDeployment(name, signal) {
  const address = path`/deployments/${name}`;
  const [summary, log] = [h("div.stack.loose"), h("pre.output", { tabindex: 0 })];

  async function order(verb, body) {
    await post(`${address}/${verb}`, body);
    await load();
  }
  async function remove() {
    const choices = { yes: "Remove it", no: "Keep it" };
    if (!(await confirmed(`Remove ${name}?`, "Its address, versions, logs and data go for good.", choices))) return;
    await send("DELETE", address);
    go("/deployments");
  }
  const draw = redrawing(summary, (now) => {
    const rows = now.versions.map((one) => versionRow(one, isOn(now) && one.number === now.version, order));
    const buttons = h("div.row.wrap", !me.readOnly && controls(now, order, remove));
    return [
      h("header.heading", h("div", h("h1", name), state(now)), buttons),
      now.error && callout("bad", "", h("p", now.error)),
      now.detail && callout("warn", "", h("p", now.detail)),
      card("Versions", h("table.table.versions", h("tbody", rows))),
    ];
  });
  const drawLog = redrawing(log, (lines) =>
    lines.map(({ at, version, source, text }) =>
      h("div", h("span.muted", `${clock(at)} v${version ?? "-"} ${source.padEnd(10)}`), text),
    ),
  );
  async function load() {
    const [now, lines] = await Promise.all([get(address), get(`${address}/logs`)]);
    const wasAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 8;
    draw(now);
    drawLog(lines.data);
    if (wasAtEnd) requestAnimationFrame(() => (log.scrollTop = log.scrollHeight));
  }

  await load();
  every(2000, () => document.hidden || load(), signal);
  return h("div.page.narrow", summary, card("Log", h("div.body", log)));
}

export default function deploymentsPage({ params, signal, title }) {
  if (!params.name) return everyDeployment(signal);
  title(params.name);
  return oneDeployment(params.name, signal);
}
