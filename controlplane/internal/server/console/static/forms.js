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

function showProblem(form, words, sentence = false) {
  const problem = form.querySelector("[data-problem]") ?? document.getElementById("problem");
  problem.textContent = words;
  problem.classList.toggle("sentence", sentence);
  problem.hidden = false;
  problem.focus();
  return problem;
}

function send(form, submitter) {
  const data = new FormData(form, submitter);
  const body = form.enctype === "multipart/form-data" ? data : new URLSearchParams(data);
  return fetch(form.getAttribute("action") ?? location.href, { method: "POST", body, headers: { "X-Muster-Script": "form" } });
}

// Whoever has signed in again in another tab has a new token, which the refusal carries.
function renewToken(page) {
  const token = page.querySelector("[name=csrf]")?.value;
  const stale = [...document.querySelectorAll("[name=csrf]")].filter((field) => token && field.value !== token);
  for (const field of stale) field.value = token;
  return stale.length > 0;
}

function offerSignIn(form) {
  const link = Object.assign(document.createElement("a"), { href: "/sign-in", target: "_blank", textContent: "Sign in" });
  showProblem(form, "You have been signed out, and what you typed is still here. ").append(link, " in a new tab, and then try again.");
}

// An admin may have changed the survey since the page was drawn. The answers to the questions that stay are kept.
function takeQuestions(shown, fresh) {
  if (!shown || !fresh) return;
  shown.replaceChildren(...[...fresh.children].map((question) => document.getElementById(question.id) ?? question));
  shown.hidden = fresh.hidden;
}

// The server never sends a secret back, so a refused form stays as it is, and takes only what is marked.
function takeRefusal(form, page) {
  takeQuestions(form.querySelector("#questions"), page.getElementById("questions"));
  for (const fault of form.querySelectorAll(".fault[id]")) {
    fault.textContent = page.getElementById(fault.id)?.textContent ?? "";
  }
  for (const part of form.querySelectorAll("[data-renew]")) {
    part.replaceWith(page.getElementById(part.id) ?? part);
  }
  const problem = page.getElementById("problem");
  showProblem(form, problem.textContent, problem.classList.contains("sentence"));
}

async function submitInPlace(form, submitter) {
  const response = await send(form, submitter);
  if (response.ok) {
    location.assign(response.headers.get("Location"));
    return;
  }
  const page = parse(await response.text());
  if (response.status === 403 && renewToken(page)) {
    return submitInPlace(form, submitter);
  }
  if (response.status === 401) {
    offerSignIn(form);
  } else {
    takeRefusal(form, page);
  }
  form.ariaBusy = null;
}

// A server that stops reading an upload cannot be relied on to be heard.
function refuseLargeFile(form) {
  const field = form.querySelector("[data-largest]");
  const large = field?.checkVisibility() && field.files[0]?.size > field.dataset.largest;
  if (large) showProblem(form, `The archive is larger than the limit of ${field.dataset.largest >> 20} MiB.`);
  return large;
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.matches("[data-in-place]")) return;
  event.preventDefault();
  if (form.ariaBusy || refuseLargeFile(form)) return;
  form.ariaBusy = "true";
  submitInPlace(form, event.submitter).catch(() => {
    showProblem(form, "The server did not answer. Check whether it went through before you try again.");
    form.ariaBusy = null;
  });
});

// The second half of a double click must not accept the conflict that the first half has just met.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.matches("[data-in-place] button:not([type])")) event.preventDefault();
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
