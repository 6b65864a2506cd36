// A window on the log: its newest page, earlier ones on demand, and new events as they come.

import { get } from "../../core/api.js";
import { fill, h } from "../../core/dom.js";
import { button, failure, loading } from "../../ui/parts.js";

const PAGE = 120;
const MOST_KEPT = 1000;

/**
 * `entries()` gives a function that turns an event into a node, or into nothing. `open(thread)` shows the events of
 * `types` in that thread, or in the whole run. The view stays at the end unless the reader has scrolled away.
 */
export function feed(watch, { label, types, entries, nothing, tail }) {
  const list = h("div.entries");
  const earlier = button("Show earlier", showEarlier, { look: "quiet", symbol: "up", hidden: true });
  const content = h("div.content", earlier, list, h("p.nothing.muted", nothing), tail);
  const latest = button("Latest", () => (node.scrollTop = node.scrollHeight), {
    look: "small",
    symbol: "down",
    hidden: true,
  });
  const node = h("div.feed", { role: "region", "aria-label": label, tabindex: 0 }, content, h("div.latest", latest));
  let view = null;
  let isAtEnd = true;
  let lastTop = 0;

  const isNearEnd = () => node.scrollHeight - node.scrollTop - node.clientHeight < 24;
  const nodesOf = (events, { entry }) => events.map(entry).filter(Boolean);

  async function page(of, before) {
    const query = { thread: of.thread, type: types, order: "desc", limit: PAGE, before };
    const { data, nextPage } = await get(`${watch.address}/events`, query);
    if (of !== view) return null;
    earlier.hidden = !nextPage;
    of.oldest = data.at(-1)?.seq;
    return data.reverse();
  }

  function append(events) {
    const fresh = events.filter((event) => event.seq > view.newest);
    view.newest = fresh.at(-1)?.seq ?? view.newest;
    list.append(...nodesOf(fresh, view));
  }

  async function open(thread) {
    const mine = (view = { thread, entry: entries(), newest: 0, early: [] });
    isAtEnd = earlier.hidden = true;
    fill(list, loading());
    try {
      const events = await page(mine);
      if (!events) return;
      fill(list);
      append(events);
      append(mine.early);
      mine.early = null;
    } catch (error) {
      if (mine === view)
        fill(
          list,
          failure(error, () => open(thread)),
        );
    }
  }

  async function showEarlier() {
    const events = await page(view, view.oldest);
    if (!events) return;
    const below = node.scrollHeight - node.scrollTop;
    isAtEnd = false;
    list.prepend(...nodesOf(events, view));
    node.scrollTop = node.scrollHeight - below;
  }

  watch.on("logged", (event) => {
    if (!view || !types.includes(event.type) || (view.thread && event.thread_id !== view.thread)) return;
    if (view.early) view.early.push(event);
    else if (isAtEnd && list.children.length > MOST_KEPT) open(view.thread);
    else append([event]);
  });

  node.addEventListener("scroll", () => {
    if ((latest.hidden = isNearEnd())) isAtEnd = true;
    else if (node.scrollTop < lastTop) isAtEnd = false;
    lastTop = node.scrollTop;
  });
  // One who opens a card wants to read it, and not be carried off to the end.
  node.addEventListener("click", (event) => event.target.closest("summary") && (isAtEnd = false));
  const resized = new ResizeObserver(() => {
    if (isAtEnd) node.scrollTop = node.scrollHeight;
    latest.hidden = isNearEnd();
  });
  resized.observe(content);
  resized.observe(node);

  return { node, open };
}
