// Shows times in the reader's own zone.

const relative = new Intl.RelativeTimeFormat("en", { numeric: "auto" });
const exact = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const units = [["hour", 3600], ["minute", 60], ["second", 1]];

const midnight = (date) => new Date(date).setHours(0, 0, 0, 0);

function fromNow(date) {
  const seconds = (date - Date.now()) / 1000;
  if (Math.abs(seconds) > 30 * 86400) return exact.format(date);
  if (seconds > -45 && seconds < 1) return "just now";
  // Days are those of the calendar, so that "yesterday" is.
  if (Math.abs(seconds) >= 86400) return relative.format(Math.round((midnight(date) - midnight(Date.now())) / 86400000), "day");
  const [unit, length] = units.find(([, length]) => Math.abs(seconds) >= length);
  return relative.format(Math.round(seconds / length), unit);
}

export function showTimes(within, selector = "time") {
  for (const time of within.querySelectorAll(selector)) {
    const date = new Date(time.dateTime);
    if ("clock" in time.dataset) {
      time.textContent = clock.format(date);
    } else {
      time.title = exact.format(date);
      time.textContent = "exact" in time.dataset ? time.title : fromNow(date);
    }
  }
}
