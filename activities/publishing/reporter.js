// Put into each page of a preview. It tells the agent that builds the page of the errors in its scripts.
(() => {
  const [address, send, log] = [document.currentScript.src, fetch.bind(window), console.error.bind(console)];
  let left = 10;

  function report(text) {
    const body = `On ${location.pathname}: ${text}`.replaceAll(location.origin, "").slice(0, 500);
    if (left-- > 0) send(address, { method: "POST", body, keepalive: true }).catch(() => {});
  }

  addEventListener("error", ({ message, filename, lineno }) => report(`${message} (${filename}, line ${lineno})`));
  addEventListener("unhandledrejection", ({ reason }) => report(`Unhandled rejection: ${reason}`));
  console.error = (...parts) => {
    log(...parts);
    const words = parts.map((part) => (Object(part) === part ? (part.message ?? "object") : String(part)));
    report(`console.error: ${words.join(" ")}`);
  };
})();
