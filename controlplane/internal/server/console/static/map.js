// Draws the maps that have too many hosts for an element each. The legend lends its colours.

const troubled = ["failed", "failing", "unreachable"];
const pitch = () => (innerWidth > 820 ? 7 : 5);
const columnsOf = (map) => Math.max(1, Math.floor(map.clientWidth / pitch()) - 1);

function wordsOf({ dataset }) {
  const words = dataset.words.split(",");
  return [...dataset.states].map((digit) => words[parseInt(digit, 36)]);
}

function draw(map, colours) {
  const [canvas, step, columns, words] = [map.firstElementChild, pitch(), columnsOf(map), wordsOf(map)];
  // A margin of half a cell leaves room for the dots, which are larger.
  canvas.width = map.clientWidth * devicePixelRatio;
  canvas.height = (Math.ceil(words.length / columns) + 1) * step * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.translate(step >> 1, step >> 1);
  for (const [word, colour] of [...colours].reverse()) {
    pen.fillStyle = colour;
    for (let i = words.indexOf(word); i >= 0; i = words.indexOf(word, i + 1)) {
      const [x, y] = [(i % columns) * step, Math.floor(i / columns) * step];
      if (troubled.includes(word)) {
        pen.beginPath();
        pen.arc(x + (step - 1) / 2, y + (step - 1) / 2, 0.7 * step, 0, 2 * Math.PI);
        pen.fill();
      } else {
        pen.fillRect(x, y, step - 1, step - 1);
      }
    }
  }
}

export function drawMaps() {
  const maps = document.querySelectorAll("[data-states]");
  if (maps.length === 0) return;
  const colours = new Map([...document.querySelectorAll(".legend i")].map((key) => [key.dataset.s, getComputedStyle(key).color]));
  for (const map of maps) draw(map, colours);
}

// hostAt returns the name of the host that the pointer is on, in a map of either kind.
export function hostAt({ target, offsetX, offsetY }) {
  if (!target.matches("[data-log] > *")) return undefined;
  if (target.matches("i")) return target.title;
  const map = target.parentElement;
  const [column, row] = [offsetX, offsetY].map((offset) => Math.floor((offset - (pitch() >> 1)) / pitch()));
  return column >= 0 && column < columnsOf(map) ? JSON.parse(map.dataset.names)[row * columnsOf(map) + column] : undefined;
}

document.addEventListener("pointermove", (event) => {
  if (event.target.matches("canvas")) event.target.title = hostAt(event) ?? "";
});
addEventListener("resize", drawMaps);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawMaps);
