// Keeps the list of models fresh. A reload would end on the browser's error page during a restart.
"use strict";

{
  const [PAUSE, PATIENCE] = [5000, 60000]; // milliseconds

  async function latestRows() {
    const answer = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE) });
    return new DOMParser().parseFromString(await answer.text(), "text/html").querySelector("tbody#models");
  }

  async function refresh() {
    const [shown, latest] = [document.getElementById("models"), await latestRows().catch(() => null)];
    if (latest && !latest.isEqualNode(shown)) {
      const focused = document.activeElement.getAttribute("href");
      shown.replaceWith(latest);
      [...latest.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus();
    }
    const [status, text] = [document.getElementById("status"), latest ? "Live" : "Out of date: the service does not answer"];
    if (status.textContent !== text) status.textContent = text;
    document.body.classList.toggle("stale", !latest);
    setTimeout(refresh, PAUSE);
  }

  setTimeout(refresh, PAUSE);
}
