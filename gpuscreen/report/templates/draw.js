/* global Plotly */
const DRAWN_AT_ONCE = 8;
const waiting = new Map();

function draw(place) {
  const figure = waiting.get(place);
  if (waiting.delete(place)) Plotly.newPlot(place, figure.data, figure.layout, figure.config);
}

// A report of modules has dozens of figures, so the later ones are drawn as they come near.
const observer = new IntersectionObserver(
  (entries) => {
    for (const entry of entries) if (entry.isIntersecting) draw(entry.target.firstElementChild);
  },
  { rootMargin: "800px" },
);

for (const figure of JSON.parse(document.getElementById("figures").textContent)) {
  const place = document.getElementById(`figure-${figure.name}`);
  // When the window is resized, plotly forgets the layout's height and takes the element's.
  place.style.height = `${figure.layout.height}px`;
  place.style.minWidth = `${figure.layout.meta?.min_width ?? 0}px`;
  waiting.set(place, figure);
  if (figure.number <= DRAWN_AT_ONCE) draw(place);
  else observer.observe(place.parentElement);
}

// Printing resizes no window, so the figures are fitted to the page here.
for (const event of ["beforeprint", "afterprint"]) {
  addEventListener(event, () => {
    document.body.classList.toggle("on-paper", event === "beforeprint");
    for (const place of document.querySelectorAll(".js-plotly-plot")) {
      Plotly.relayout(place, { width: null, autosize: true });
    }
    for (const place of waiting.keys()) draw(place);
  });
}
