// Rows that come and go, fields that depend on a choice, and forms that keep what was typed.

import { parse } from "./net.js";

function applySwitches() {
  for (const box of document.querySelectorAll("[data-switch]")) {
    const chosen = box.querySelector(`[name=${box.dataset.switch}]`).value;
    for (const part of box.querySelectorAll("[data-for]")) {
      part.hidden = !part.dataset.for.split(" ").includes(chosen);
    }
  }
}

function showProblem(words) {
  const problem = document.getElementById("problem");
  problem.textContent = words;
  problem.hidden = false;
  problem.focus();
}

// The server never sends a secret back, so a refused form stays as it is, and only takes the faults.
async function submitInPlace(form, submitter) {
  const data = new FormData(form, submitter);
  const body = form.enctype === "multipart/form-data" ? data : new URLSearchParams(data);
  form.ariaBusy = "true";
  try {
    const response = await fetch(form.getAttribute("action") ?? location.href, { method: "POST", body, headers: { "X-Muster-Script": "form" } });
    if (response.ok) {
      location.assign(response.headers.get("Location"));
      return;
    }
    const page = parse(await response.text());
    for (const fault of form.querySelectorAll(".fault[id]")) {
      fault.textContent = page.getElementById(fault.id)?.textContent ?? "";
    }
    showProblem(page.getElementById("problem").textContent);
  } catch {
    showProblem("The server did not answer. Check whether it went through before you try again.");
  }
  form.ariaBusy = null;
}

document.addEventListener("submit", (event) => {
  if (!event.target.matches("[data-in-place]")) return;
  event.preventDefault();
  if (!event.target.ariaBusy) submitInPlace(event.target, event.submitter);
});

addEventListener("pageshow", () => {
  for (const form of document.forms) form.ariaBusy = null;
  applySwitches();
});

document.addEventListener("change", applySwitches);

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-add]")) {
    const rows = document.getElementById(target.dataset.add);
    rows.append(target.nextElementSibling.content.cloneNode(true));
    applySwitches();
    rows.lastElementChild.querySelector("input:not([type=hidden])").focus();
  } else if (target.matches("[data-remove]")) {
    document.querySelector(`[data-add=${target.closest(".rows").id}]`).focus();
    target.closest(".row").remove();
  }
});

if (document.getElementById("schedules")) {
  const zones = Object.assign(document.createElement("datalist"), { id: "zones" });
  zones.append(...Intl.supportedValuesOf("timeZone").map((zone) => new Option(zone)));
  document.body.append(zones);
}
applySwitches();
