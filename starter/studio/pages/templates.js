import { all, path } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { mayEditTeams, me } from "../core/session.js";
import { searchBox } from "../ui/forms.js";
import { empty, heading, link } from "../ui/parts.js";
import { teamSummary } from "../ui/team-summary.js";

function tile(team) {
  const open = !mayEditTeams() ? "View" : team.saved ? "Edit" : "Customise";
  return h(
    "article.card.team",
    { "aria-label": team.name || team.id },
    teamSummary(team, "h3"),
    h(
      "footer.row",
      !me.readOnly && link("Run", path`#/new?template=${team.id}`, { symbol: "play", "data-row": true }),
      link(open, path`#/teams/${team.id}`, { look: "quiet" }),
    ),
  );
}

function shelf(title, teams) {
  return teams.length > 0 && h("section.stack", h("h2.overline", title), h("div.gallery", teams.map(tile)));
}

export default async function templates() {
  const teams = await all("/templates");
  const shelves = h("div.stack.loose");

  function show(words) {
    const about = (team) => [team.id, team.name, team.description, team.category, team.agents].join(" ");
    const found = teams.filter((team) => about(team).toLowerCase().includes(words.trim().toLowerCase()));
    fill(
      shelves,
      shelf(
        "Your teams",
        found.filter((team) => team.saved),
      ),
      shelf(
        "Shipped with Longshift",
        found.filter((team) => !team.saved),
      ),
      !found.length && empty("search", "No template matches", "Try other words."),
    );
  }

  show("");
  const create = mayEditTeams() && [
    link("New team", "#/teams", { symbol: "plus" }),
    link("Quick Create", "#/quick-create", { look: "primary", symbol: "pencil" }),
  ];
  return h(
    "div.page",
    heading("Templates", "Teams that are ready to run, or to make your own.", create),
    h("div.row.filters", searchBox("Search templates", { oninput: (event) => show(event.target.value) })),
    shelves,
  );
}
