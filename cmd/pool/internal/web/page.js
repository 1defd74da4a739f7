// The server renders everything. This only swaps in its latest page.
async function refresh() {
  try {
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(10_000) });
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("main");
    // Whoever is copying a node's id keeps the selection.
    if (fresh && !String(getSelection())) document.querySelector("main")?.replaceWith(fresh);
    document.body.classList.toggle("stale", !fresh);
  } catch {
    document.body.classList.add("stale");
  }
}

function schedule() {
  setTimeout(() => refresh().then(schedule), Number(document.body.dataset.interval));
}
schedule();
