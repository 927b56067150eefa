/* global Plotly */
for (const figure of JSON.parse(document.getElementById("figures").textContent)) {
  const place = document.getElementById(`figure-${figure.name}`);
  // When the window is resized, plotly forgets the layout's height and takes the element's.
  place.style.height = `${figure.layout.height}px`;
  place.style.minWidth = `${figure.layout.meta?.min_width ?? 0}px`;
  Plotly.newPlot(place, figure.data, figure.layout, figure.config);
}

// Printing resizes no window, so the figures are fitted to the page here.
for (const event of ["beforeprint", "afterprint"]) {
  addEventListener(event, () => {
    document.body.classList.toggle("on-paper", event === "beforeprint");
    for (const place of document.querySelectorAll(".js-plotly-plot")) {
      Plotly.relayout(place, { width: null, autosize: true });
    }
  });
}
