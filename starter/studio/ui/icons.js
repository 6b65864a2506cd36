import { svg } from "../core/dom.js";

const RING = "M10 3a7 7 0 1 0 0 14 7 7 0 0 0 0-14Z";
const FRAME = "M4 4h12l1 1v10l-1 1H4l-1-1V5Z";

// One stroked path each, on a grid of 20.
const PATHS = {
  alert: "M10 3.2 17.5 16.3h-15ZM10 8.2v3.6M10 14v.1",
  arrow: "M4 10h12M11.5 5.5 16 10l-4.5 4.5",
  bookmark: "M5.5 3.5h9v13L10 13.2l-4.5 3.3Z",
  book: "M10 5.5C8.5 4.3 6 4 3 4v11c3 0 5.5.3 7 1.5 1.5-1.2 4-1.5 7-1.5V4c-3 0-5.5.3-7 1.5Zm0 0v11",
  bug: "M6.5 8h7v5a3.5 3.5 0 0 1-7 0ZM7.5 8V6a2.5 2.5 0 0 1 5 0v2M3 11h3.5m7 0H17M4 16l2.7-1.5M16 16l-2.7-1.5",
  chat: "M3 4h14v10H9l-4 3v-3H3Z",
  check: "m4.5 10.5 3.5 3.5 7.5-8",
  chevron: "m8 5 5 5-5 5",
  clock: `${RING}M10 6v4l2.5 2`,
  close: "m5 5 10 10M15 5 5 15",
  coin: `${RING}M12 7.8H9.2a1.1 1.1 0 0 0 0 2.2h1.6a1.1 1.1 0 0 1 0 2.2H8M10 6.3v1.5m0 4.4v1.5`,
  done: `${RING}m-3 7.2 2.2 2.2L13 8`,
  down: "M10 4v12M5.5 11.5 10 16l4.5-4.5",
  download: "M10 3v10M6 9.5l4 4 4-4M4 17h12",
  external: "M8 4.5H4.5v11h11V12M11.5 4H16v4.5M16 4l-7 7",
  failed: `${RING}M7.7 7.7l4.6 4.6m0-4.6-4.6 4.6`,
  file: "M5 2.5h6.5l4 4v11H5Zm6.5 0v4h4",
  folder: "M3 5h5l1.5 2H17v9H3Z",
  fork: "M6 3v14M6 13c0-4 8-2 8-6V3M3.8 5.2 6 3l2.2 2.2m3.6 0L14 3l2.2 2.2",
  globe: `${RING}M3 10h14M10 3c-4 4-4 10 0 14 4-4 4-10 0-14`,
  grid: "M3.5 3.5h5v5h-5Zm8 0h5v5h-5Zm-8 8h5v5h-5Zm8 0h5v5h-5Z",
  hammer: "m8.5 6 3-3L17 8.5l-3 3ZM10.5 8 3 15.5 4.5 17 12 9.5",
  inbox: "M3 11 5 4h10l2 7v5H3Zm0 0h4l1 2h4l1-2h4",
  info: `${RING}M10 9.5v4M10 6.7v.1`,
  keyboard: "M2.5 5.5h15v9h-15ZM6 8.5h.1m2.6 0h.1m2.5 0h.1m2.5 0h.1M7 11.7h6",
  leave: "M8 4H4v12h4m.5-6H17m-3-3 3 3-3 3",
  moon: "M16.5 12A7 7 0 0 1 8 3.5a7 7 0 1 0 8.5 8.5Z",
  pause: "M7.5 5v10m5-10v10",
  pencil: "m4 13 9-9 3 3-9 9-3.5.5ZM11.5 5.5l3 3",
  pending: RING,
  people: "M7.5 4a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5Zm-5 12c0-5.5 10-5.5 10 0M13 4c3 1 3 4 0 5m2 3q2.5 1 2.5 4",
  person: "M10 3.5a3 3 0 1 0 0 6 3 3 0 0 0 0-6ZM4 17c0-6 12-6 12 0",
  play: "M6.5 4.5v11l9-5.5Z",
  plus: "M10 4v12M4 10h12",
  pot: "M4.5 9h11v5l-2 2h-7l-2-2ZM2.5 9h15M8 3.5V6m4-2.5V6",
  running: "M10 3a7 7 0 1 1-7 7",
  runs: "M3 5h7M6 10h8m-4 5h7",
  screen: "M3 4h14v9.5H3ZM7 16.5h6m-3-3v3",
  search: "M9 3.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11Zm4 9.5 4 4",
  shield: "M10 2.8 16 5v5c0 3.5-2.5 6-6 7.3C6.5 16 4 13.5 4 10V5ZM7.5 10l1.8 1.8L12.5 8.3",
  skipped: `${RING}M7 10h6`,
  stop: "M5.5 5.5h9v9h-9Z",
  sun: "M10 7a3 3 0 1 0 0 6 3 3 0 0 0 0-6Zm0-5v2m0 12v2M2 10h2m12 0h2M4.5 4.5l1 1m9 9 1 1m0-11-1 1m-9 9-1 1",
  terminal: `${FRAME}M6 8l2.5 2L6 12m4.5.5H14`,
  tool: "M13 3a4 4 0 0 0-3.8 5.3L3 14.5 5.5 17l6.2-6.2A4 4 0 0 0 17 7l-2.5 1.5-3-3Z",
  trash: "M4 6h12M8 6V3.5h4V6M5.5 6l.7 10.5h7.6L14.5 6",
  up: "M10 16V4M5.5 8.5 10 4l4.5 4.5",
  window: `${FRAME}M3 8h14`,
};

export function icon(name) {
  const look = { viewBox: "0 0 20 20", "aria-hidden": true, class: `icon-${name}` };
  return svg("svg.icon", look, svg("path", { d: PATHS[name] }));
}
