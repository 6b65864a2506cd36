/**
 * Every page. One with a `label` is in the navigation, and is reached by `g` and its `key`; `under` names the entry
 * that is lit for a page without one. Its module is loaded on first use: see core/router.js for what that exports.
 */
export const pages = [
  { path: "/inbox", label: "Inbox", icon: "inbox", key: "i", counts: true, load: () => import("./pages/inbox.js") },
  { path: "/runs", label: "Runs", icon: "runs", key: "r", home: true, load: () => import("./pages/runs.js") },
  { path: "/templates", label: "Templates", icon: "grid", key: "t", load: () => import("./pages/templates.js") },
  { path: "/schedules", label: "Schedules", icon: "clock", key: "s", load: () => import("./pages/schedules.js") },
  { path: "/deployments", label: "Deployments", icon: "globe", key: "d", load: () => import("./pages/deployments.js") },
  { path: "/memory", label: "Memory", icon: "bookmark", key: "m", load: () => import("./pages/memory/page.js") },
  { path: "/knowledge", label: "Knowledge", icon: "book", key: "k", load: () => import("./pages/knowledge.js") },
  { path: "/new", label: "New run", icon: "plus", key: "n", writes: true, load: () => import("./pages/new-run.js") },
  { path: "/runs/:id", under: "/runs", load: () => import("./pages/run/page.js") },
  { path: "/quick-create", under: "/templates", load: () => import("./pages/quick-create.js") },
  { path: "/deployments/:name", under: "/deployments", load: () => import("./pages/deployments.js") },
  { path: "/teams", under: "/templates", load: () => import("./pages/designer/page.js") },
  { path: "/teams/:id", under: "/templates", load: () => import("./pages/designer/page.js") },
];
