// Keeps a window on a log of any length: it follows the end, and reads on at whichever edge is in view.

import { get, parse, rest } from "./net.js";
import { showTimes } from "./time.js";

const mostEntries = 2000;
const mostBehind = 5000;
const near = 300;

const [pane, entries, earlier, later, none] = ["log", "entries", "earlier", "later", "no-entries"].map((id) => document.getElementById(id));
const filtered = pane.dataset.source.includes("?");

earlier.textContent = `${filtered ? "Searching" : "Reading"} earlier entries…`;
later.textContent = `${filtered ? "Searching" : "Reading"} later entries…`;

const boundsOf = ({ dataset }) => ({ after: +dataset.after, before: +dataset.before, length: +dataset.length, ended: "ended" in dataset });

// The window covers the entries between after and before.
let { after, before, length, ended } = boundsOf(entries);

const fromEnd = () => pane.scrollHeight - pane.scrollTop - pane.clientHeight;
const toEnd = () => (pane.scrollTop = pane.scrollHeight);

async function read(query) {
  const url = new URL(pane.dataset.source, location.href);
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  const page = parse((await get(url, { "X-Muster-Script": "log" })).html).getElementById("entries");
  showTimes(page);
  ({ length, ended } = boundsOf(page));
  return page;
}

// steadily changes the window without moving what is being read.
function steadily(anchor, change) {
  const top = anchor?.getBoundingClientRect().top;
  change();
  earlier.hidden = after === 0;
  later.hidden = before > length;
  none.hidden = entries.childElementCount > 0 || !earlier.hidden || !later.hidden;
  if (anchor?.isConnected) pane.scrollTop += anchor.getBoundingClientRect().top - top;
}

async function readEarlier() {
  const page = await read({ before: after + 1 });
  steadily(entries.firstElementChild, () => {
    after = boundsOf(page).after;
    entries.prepend(...page.children);
    while (entries.childElementCount > mostEntries) {
      before = +entries.lastElementChild.dataset.n;
      entries.lastElementChild.remove();
    }
  });
}

// A follower that a busy log has outrun skips to the end. What it skipped is still there to scroll back to.
async function readLater(following) {
  const skip = following && !filtered && length - before > mostBehind;
  const page = await read(skip ? {} : { after: before - 1 });
  const stay = following && fromEnd() < 40;
  if (skip && !stay) return;
  steadily(entries.lastElementChild, () => {
    if (skip) {
      after = boundsOf(page).after;
      entries.replaceChildren();
    }
    before = boundsOf(page).before;
    entries.append(...page.children);
    while (entries.childElementCount > mostEntries) {
      after = +entries.firstElementChild.dataset.n;
      entries.firstElementChild.remove();
    }
  });
  if (stay) toEnd();
}

// The page comes with the names in its own entries. Those of the whole log take longer.
const filters = document.querySelector("[data-suggestions]");
async function suggest() {
  const page = parse((await get(filters.dataset.suggestions, { "X-Muster-Script": "log" })).html);
  for (const list of filters.querySelectorAll("datalist")) list.replaceChildren(...page.getElementById(list.id).children);
}
filters?.addEventListener("focusin", suggest, { once: true });

let following = !("fromStart" in pane.dataset);
if (following) toEnd();
else pane.scrollTop = entries.offsetTop;
new ResizeObserver(() => following && toEnd()).observe(pane);

for (;;) {
  // Only a reader who has reached the very end follows it.
  following = fromEnd() < 40 && (following || before > length);
  const behind = before <= length;
  if (behind && fromEnd() < near) {
    await readLater(following);
  } else if (after > 0 && pane.scrollTop < (following || !("fromStart" in pane.dataset) ? near : 5)) {
    await readEarlier();
  } else if (!ended && fromEnd() < near) {
    await rest(400);
    await readLater(following);
  } else {
    await new Promise((wake) => pane.addEventListener("scroll", wake, { once: true }));
  }
}
