// The official AG-UI client. Reads a list of jobs as JSON, and prints what the client made of each.
// A job is {url, token, answers} for a conversation with a server, or {stream} for frames that were received earlier.

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const { HttpAgent } = createRequire(`${process.argv[2]}/`)("@ag-ui/client");

async function perform({ url = "unused:", token, answers = [], stream }) {
  const recorded = async () => new Response(stream, { headers: { "content-type": "text/event-stream" } });
  const agent = new HttpAgent({ url, headers: { Authorization: `Bearer ${token}` }, fetch: stream && recorded });
  const [events, warnings] = [[], []];
  console.warn = (...words) => warnings.push(words.join(" "));
  const run = (resume) => agent.runAgent({ resume }, { onEvent: ({ event }) => void events.push(event) });
  await run();
  while (answers.length) {
    await run(agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, ...answers.shift() })));
  }
  return { events, warnings, messages: agent.messages, state: agent.state };
}

const results = [];
for (const job of JSON.parse(readFileSync(0, "utf8"))) results.push(await perform(job));
console.log(JSON.stringify(results));
