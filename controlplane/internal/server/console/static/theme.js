// This runs before the first paint, so that a chosen theme does not flash.
document.documentElement.dataset.script = "";
try {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
} catch {
  // Without storage the system's theme holds.
}
