const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const tokens = (usage) => compact.format(usage.inputTokens + usage.outputTokens);
export const dollars = (value) => `$${value.toFixed(value && value < 0.01 ? 4 : 2)}`;
export const moment = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const momentIn = (timeZone, time) =>
  new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short", timeZone });
export const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });
export const textOf = (blocks) => blocks.map((block) => block.text ?? block.thinking ?? "").join("");
export const lines = (text) =>
  text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);

export function bytes(size) {
  return size < 1000 ? `${size} B` : size < 1e6 ? `${(size / 1e3).toFixed(1)} kB` : `${(size / 1e6).toFixed(1)} MB`;
}

export function duration(milliseconds) {
  const seconds = Math.round(milliseconds / 1000);
  if (milliseconds < 1000) return `${Math.max(0, Math.round(milliseconds))} ms`;
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

/** Until now, if it has not ended. */
export const took = (start, end) => duration((end ? new Date(end) : Date.now()) - new Date(start));

export function ago(time) {
  const minutes = Math.floor((Date.now() - new Date(time)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)} h ago` : `${count(Math.floor(minutes / 1440), "day")} ago`;
}

/** A run that names no project gets one called after itself, which says nothing. */
export const namedProject = (project, runId) => project !== runId && project;
