import { all, get, post, send } from "../core/api.js";
import { fill, h, redrawing } from "../core/dom.js";
import { count, number } from "../core/format.js";
import { me } from "../core/session.js";
import { every } from "../core/timing.js";
import { ask, confirmed } from "../ui/dialog.js";
import { field, form, searchBox, select, submit } from "../ui/forms.js";
import { bullets, button, callout, card, empty, folded, heading, loadInto, tag, toast, when } from "../ui/parts.js";

const ABOUT = "What a project's agents can look up.";
const TONES = { completed: "good", failed: "bad", stopped: "idle" };
const isOver = (job) => job.status in TONES;

function hit(found) {
  return h("article.card.passage", h("h3", found.citation), h("p.verbatim", found.text));
}

function jobCard(job, stop) {
  const [done, total, noun] =
    job.status === "embedding" ? [job.passagesDone, job.passages, "passage"] : [job.filesDone, job.files, "file"];
  const facts = [
    `${number(done)} of ${count(total, noun)}`,
    `${number(job.filesChanged)} new or changed`,
    `${number(job.filesRemoved)} removed`,
    when(job.updatedAt),
  ];
  const tone = TONES[job.status] ?? "busy";
  const body = h(
    "div.body.stack",
    !isOver(job) && h("span.meter", { class: tone, style: { "--share": total ? done / total : 0 } }),
    h(
      "span.facts",
      facts.map((fact) => h("span", fact)),
    ),
    job.error && callout("bad", "", h("p.verbatim", job.error)),
    job.problems.length > 0 && folded("more", count(job.problems.length, "problem"), () => bullets(job.problems)),
  );
  const mayStop = !isOver(job) && !job.runId && !me.readOnly;
  return card(`Seeding ${job.folders.join(", ")}`, body, tag(job.status, tone), mayStop && button("Stop", stop));
}

function sourceRow(source, forget) {
  const facts = [source.problem ?? count(source.passages, "passage"), source.author, when(source.updatedAt)];
  const about = h(
    "span.facts",
    facts.map((fact) => fact && h("span", fact)),
  );
  const remove = button(`Forget ${source.title}`, () => forget(source), { symbol: "trash", bare: true, look: "quiet" });
  return h("li.row", h("div", h("p.clip", { title: source.title }, source.title), about), !me.readOnly && remove);
}

function collectionCard(collection, sources, forget, showMore) {
  const readers = collection.sharedWithAll ? "every project" : collection.sharedWith.join(", ");
  const body = collection.isOwn
    ? h(
        "ul.sources",
        sources.data.map((source) => sourceRow(source, forget)),
        sources.nextPage && h("li", button("Show more", showMore)),
      )
    : h("p.body.muted", "Shared by another project. It can be searched here, but not changed.");
  const size = tag(count(collection.passages, "passage"));
  return card(collection.name, body, size, collection.isOwn && readers && tag(`Shared with ${readers}`, "warn"));
}

export default async function knowledgePage({ query, remember, signal }) {
  const projects = await all("/projects");
  if (!projects.length) {
    const text = "Knowledge belongs to a project. Start a run, or use `longshift knowledge add`.";
    return h("div.page", heading("Knowledge", ABOUT), empty("book", "No projects yet", text));
  }
  let project = projects.find((one) => one.name === query.project) ?? projects.at(-1);
  const at = (route) => `/projects/${project.id}/knowledge/${route}`;
  const [results, seeding, shelves] = [h("div.stack", { "aria-live": "polite" }), h("div"), h("div.stack")];
  const shown = {};
  let latest;

  async function forget(source) {
    const text = source.kind === "file" ? "It comes back when its folder is next seeded." : "This cannot be undone.";
    if (!(await confirmed(`Forget ${source.title}?`, text, { yes: "Forget", no: "Keep" }))) return;
    await send("DELETE", at(`sources/${source.id}`));
    fill(results);
    await showSources();
  }

  async function shelf(collection) {
    const sources = { data: [], nextPage: null };
    for (let n = 0; collection.isOwn && n < (shown[collection.id] ?? 1) && (sources.nextPage || !n); n++) {
      const found = await get(at("sources"), { collection: collection.name, limit: 20, page: sources.nextPage });
      Object.assign(sources, { data: [...sources.data, ...found.data], nextPage: found.nextPage });
    }
    return collectionCard(collection, sources, forget, () => {
      shown[collection.id] = (shown[collection.id] ?? 1) + 1;
      return showSources();
    });
  }

  async function everyShelf() {
    const collections = await all(at("collections"));
    if (!collections.length) return empty("book", "Nothing is known yet", "Seed a folder, or add a note.");
    return Promise.all(collections.map(shelf));
  }

  const showSources = () => loadInto(shelves, everyShelf, { quietly: true });
  const stop = () => post(at(`seed-jobs/${latest.id}/stop`)).then(showJob);
  const drawJob = redrawing(seeding, (job) => job && jobCard(job, stop));

  async function showJob() {
    const [asked, before] = [project, latest];
    const [job] = (await get(at("seed-jobs"), { limit: 1 })).data;
    if (asked !== project) return;
    drawJob((latest = job));
    seeding.hidden = !job;
    if (job?.id !== before?.id || job?.status !== before?.status) await showSources();
  }

  async function search({ words }) {
    const { hits, notice } = await post(at("search"), { query: words });
    fill(
      results,
      notice && callout("warn", "", h("p", notice)),
      hits.map(hit),
      !hits.length && empty("search", "Nothing was found", "Try other words."),
    );
  }

  async function addNote() {
    const fields = [
      field("Title", h("input", { name: "title", required: true, maxlength: 200 })),
      field("Note", h("textarea", { name: "content", required: true, rows: 6 }), "Write it so that it stands alone."),
    ];
    const saved = await ask("Add a note", fields, "Add", (note) => post(at("sources"), note));
    if (saved?.notice) toast(saved.notice, "bad");
    await showSources();
  }

  async function seed() {
    const hint = "In the project's workspace, one a line. Leave it empty for those that were seeded before.";
    const folders = (text) => text.split("\n").filter((line) => line.trim());
    const start = (values) => post(at("seed-jobs"), { folders: folders(values.folders) });
    await ask("Seed folders", field("Folders", h("textarea", { name: "folders", rows: 3 }), hint), "Seed", start);
    await showJob();
  }

  function onchange(event) {
    project = projects.find((one) => one.name === event.target.value);
    remember({ project: project.name });
    fill(results);
    showSources();
    showJob();
  }

  await Promise.all([showSources(), showJob()]);
  every(1500, () => document.hidden || showJob(), signal);
  const names = projects.map(({ name }) => [name, name]);
  const chooser = select(names, { "aria-label": "Project", onchange });
  chooser.value = project.name;
  const words = searchBox("Ask, or give a name", { name: "words", required: true, maxlength: 1000 });
  const actions = !me.readOnly && [
    button("Seed folders", seed, { symbol: "folder" }),
    button("Add a note", addNote, { symbol: "plus" }),
  ];
  return h(
    "div.page.knowledge",
    heading("Knowledge", ABOUT, actions),
    form("stack", search, h("div.row.filters", { role: "search" }, chooser, words, submit("Search")), results),
    seeding,
    shelves,
  );
}
