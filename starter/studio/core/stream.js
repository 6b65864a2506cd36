// A run's log as it grows. EventSource cannot send a token, so the frames are read from a fetch.

import { path, request } from "./api.js";
import { sleep } from "./timing.js";

const LONGEST_PAUSE = 5000;

async function* frames(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done;) {
    const blocks = (rest + chunk.value).split(/\r?\n\r?\n/);
    rest = blocks.pop();
    for (const lines of blocks.map((block) => block.split(/\r?\n/))) {
      const field = (name) => lines.filter((line) => line.startsWith(name)).map((line) => line.slice(name.length));
      yield { kind: field("event:")[0]?.trim(), data: field("data:").join("\n") };
    }
  }
}

const visibilityChange = (signal) =>
  new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true, signal }));

/** Calls `logged` once for each event after `after`, in order, through any outage, until the run ends. */
export async function follow(runId, after, { connected, logged, live, signal }) {
  for (let pause = 250; !signal.aborted; pause = Math.min(pause * 2, LONGEST_PAUSE)) {
    // A browser gives all its tabs six connections to one server, so a hidden tab hands its own back.
    if (document.hidden) await visibilityChange(signal);
    const attempt = new AbortController();
    const either = AbortSignal.any([signal, attempt.signal]);
    visibilityChange(either).then(() => attempt.abort());
    try {
      const response = await request("GET", path`/runs/${runId}/events/stream`, { query: { after }, signal: either });
      connected();
      for await (const { kind, data } of frames(response)) {
        pause = 250;
        if (kind === "end") return;
        if (kind === "live") live(JSON.parse(data));
        if (kind !== "logged") continue;
        const event = JSON.parse(data);
        after = event.seq;
        logged(event);
      }
    } catch (error) {
      if (error.status === 404) return;
    } finally {
      attempt.abort();
    }
    await sleep(pause);
  }
}
