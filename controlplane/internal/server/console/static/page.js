// Every page works without this. It keeps live pages fresh, and adds a few comforts.

import "./forms.js";
import { drawMaps, hostAt } from "./map.js";
import { get, parse, rest } from "./net.js";
import { showTimes } from "./time.js";

// morph changes only what differs, so that focus, selections and open dialogs stay.
function morph(old, fresh) {
  if (old.isEqualNode(fresh) || (old.nodeName === "CANVAS" && fresh.nodeName === "CANVAS")) return;
  // A button that comes to do something else must not keep the focus.
  if (old.nodeName !== fresh.nodeName || old.nodeType !== Node.ELEMENT_NODE || old.getAttribute("action") !== fresh.getAttribute("action")) {
    old.replaceWith(fresh);
    return;
  }
  for (const name of old.getAttributeNames()) {
    const unfolded = name === "open" && old.nodeName === "DETAILS";
    if (!fresh.hasAttribute(name) && !unfolded) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const olds = [...old.childNodes];
  const freshes = [...fresh.childNodes];
  freshes.forEach((child, i) => (olds[i] ? morph(olds[i], child) : old.append(child)));
  olds.slice(freshes.length).forEach((child) => child.remove());
}

async function refresh() {
  for (let tag = "", took = 0, live = true; live; ) {
    await rest(Math.min(Math.max(1000, 5 * took), 5000)); // A large page is asked for less often.
    const began = performance.now();
    const answer = await get(location.href, { "X-Muster-Script": "refresh", "If-None-Match": tag });
    if (answer.html) {
      const page = parse(answer.html);
      showTimes(page);
      for (const region of document.querySelectorAll("[data-live]")) {
        morph(region, page.getElementById(region.id) ?? region);
      }
      drawMaps();
      document.title = page.title;
      live = "refresh" in page.getElementById("main").dataset;
    }
    [tag, took] = [answer.tag, performance.now() - began];
  }
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (document.documentElement.dataset.theme || system) === "dark" ? "light" : "dark";
  document.documentElement.dataset.theme = theme;
  drawMaps();
  localStorage.setItem("theme", theme === system ? "" : theme);
}

document.addEventListener("click", (event) => {
  const host = hostAt(event);
  if (event.target.closest("[data-theme-switch]")) {
    switchTheme();
  } else if (host) {
    location.assign(`${event.target.parentElement.dataset.log}?${new URLSearchParams({ host })}`);
  }
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("[type=search]");
  if (event.key === "/" && search && !event.ctrlKey && !event.metaKey && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.select();
  }
});

// A page that answers a refused action has an address of its own to reload and refresh from.
const home = document.querySelector("[data-address]");
if (home) history.replaceState(null, "", home.dataset.address);
// Dates in filters are days of the reader's own zone.
for (const zone of document.querySelectorAll("[data-zone]")) zone.value ||= Intl.DateTimeFormat().resolvedOptions().timeZone;

const address = new URL(location.href);
if (address.searchParams.has("done")) {
  address.searchParams.delete("done");
  history.replaceState(null, "", address);
}
showTimes(document);
drawMaps();
setInterval(showTimes, 15000, document, "time:not([data-clock])");
if (document.querySelector("[data-refresh]")) refresh();
