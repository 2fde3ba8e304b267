// Asks the server for HTML, and says so on the page while it cannot be reached.

export const rest = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));

export const parse = (html) => new DOMParser().parseFromString(html, "text/html");

function say(words) {
  const toast = document.getElementById("connection");
  toast.textContent = words;
  toast.hidden = !words;
}

async function inView() {
  while (document.hidden) {
    await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
  }
}

// get tries until it has a whole answer, so whoever calls it takes up where the connection dropped.
export async function get(url, ownHeaders) {
  // Another tab may have switched to another team since this page was drawn.
  const headers = { ...ownHeaders, "Muster-Team": document.body.dataset.team };
  for (let wait = 500; ; wait = Math.min(2 * wait, 5000)) {
    await inView();
    try {
      const response = await fetch(url, { headers, cache: "no-store", signal: AbortSignal.timeout(30000) });
      if (response.ok || response.status === 304) {
        const html = await response.text();
        say("");
        return { html, tag: response.headers.get("ETag") };
      }
      say(response.status === 401 ? "You have been signed out. Reload the page to sign in." : `The server answered ${response.status}. Trying again…`);
    } catch {
      say("The connection is lost. Trying again…");
    }
    await rest(wait);
  }
}
