export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Do `work` again and again until `signal` aborts, and at once when the tab is looked at again. */
export function every(milliseconds, work, signal) {
  const once = coalesced(work, 0);
  const timer = setInterval(once, milliseconds);
  document.addEventListener("visibilitychange", () => document.hidden || once(), { signal });
  signal?.addEventListener("abort", () => clearInterval(timer));
}

/** For refreshes: calls never overlap, and any number made meanwhile cause one more. A failed one is dropped. */
export function coalesced(work, pause) {
  let wanted = false;
  let working = false;
  return async () => {
    wanted = true;
    if (working) return;
    for (working = true; wanted; await sleep(pause)) {
      wanted = false;
      try {
        await work();
      } catch (error) {
        if (error.status === undefined) reportError(error);
      }
    }
    working = false;
  };
}

export function debounced(work, milliseconds) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(work, milliseconds);
  };
}
