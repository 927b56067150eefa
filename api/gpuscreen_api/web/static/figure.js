// Figures, which the service draws up and plotly paints.

import { get } from "./api.js";
import { action, button, errorBox, fill, h, latest, remark, reporting } from "./dom.js";

const PIXELS_PER_POINT_IN_PNG = 3;

let loading;

/** plotly is large, so it is fetched only by the views that lead to a figure. */
export function loadPlotly() {
  loading ??= new Promise((resolve, reject) => {
    const onerror = () => {
      loading = null;
      reject(new Error("The plotting script did not load. Reload the page."));
    };
    const src = new URL("plotly.min.js", import.meta.url);
    document.head.append(h("script", { src, onload: () => resolve(window.Plotly), onerror }));
  });
  return loading;
}

/**
 * A captioned figure, as `{element, show(path)}`. `onPick` gets the gene, edge or module that is
 * clicked, and `fileName` names a saved picture of it. Aborting `signal` frees it.
 */
export function figure({ title, signal, onPick, fileName = ({ name }) => name }) {
  const [name, caption, error] = [h("h2", {}, title), h("p.help"), errorBox()];
  const canvas = h("div.canvas");
  let drawn;

  function paint(plotly) {
    const font = { ...drawn.layout.font, family: getComputedStyle(document.body).fontFamily };
    // A finger on a figure must still scroll the page.
    const touch = matchMedia("(pointer: coarse)").matches && { dragmode: false };
    // plotly writes a zoom into the layout that it is given.
    const layout = { ...structuredClone(drawn.layout), font, ...touch };
    reset.hidden = true;
    // Its toolbar and tips would cover part of the page, so the buttons above stand in for them.
    return plotly.react(canvas, drawn.data, layout, {
      ...drawn.config,
      displayModeBar: false,
      showTips: false,
    });
  }
  function save(format) {
    const filename = fileName(drawn);
    const scale = format === "png" ? PIXELS_PER_POINT_IN_PNG : 1;
    return window.Plotly.downloadImage(canvas, {
      format,
      filename,
      scale,
      width: null,
      height: null,
    });
  }
  const reset = button("Reset zoom", () => paint(window.Plotly), "quiet");
  const savers = ["svg", "png"].map((format) =>
    action(format.toUpperCase(), error, () => save(format), "quiet"),
  );
  const tools = h("div.row.tools", { hidden: true }, reset, h("span.muted", {}, "Save as"), savers);
  const frame = h("div.frame", {}, canvas);
  const top = h("div.heading", {}, name, tools);
  const hint = h("p.help", { hidden: true }, "Scroll the figure sideways to see all of it.");
  const element = h("figure", {}, top, error, hint, frame, h("figcaption", {}, caption));
  // plotly itself notices only the window's size, and not that of a row or of a view come back to.
  const sizes = new ResizeObserver(([{ contentRect }]) => {
    hint.hidden = contentRect.width >= (drawn?.layout.meta?.min_width ?? 0);
    if (contentRect.width && !tools.hidden) window.Plotly.Plots.resize(canvas);
  });
  sizes.observe(frame);
  signal.addEventListener("abort", () => {
    sizes.disconnect();
    window.Plotly?.purge(canvas);
  });

  const show = latest((superseded, path) =>
    reporting(error, async () => {
      const current = AbortSignal.any([signal, superseded]);
      element.ariaBusy = "true";
      // The figure comes first, since its request waits out a dropped connection.
      const answer = await get(path, current).finally(() => {
        if (!current.aborted) element.ariaBusy = null;
      });
      const plotly = await loadPlotly();
      current.throwIfAborted();
      drawn = answer;
      fill(name, drawn.title);
      fill(caption, remark(drawn.caption));
      element.ariaLabel = drawn.alt;
      // On a resize plotly takes the element's height in place of the layout's.
      canvas.style.height = `${drawn.layout.height}px`;
      // On a narrow screen, a figure whose labels need room scrolls sideways.
      const room = drawn.layout.meta?.min_width;
      canvas.style.minWidth = room ? `${room}px` : "";
      if (room) frame.tabIndex = 0;
      element.style.setProperty("--room", `${room ?? 0}px`);
      await paint(plotly);
      tools.hidden = false;
      hint.hidden = frame.clientWidth >= (room ?? 0);
      for (const event of ["plotly_click", "plotly_relayout"]) canvas.removeAllListeners(event);
      canvas.on(
        "plotly_click",
        ({ points: [{ customdata }] }) => customdata && onPick?.(customdata),
      );
      canvas.on("plotly_relayout", (change) => {
        if (Object.keys(change).some((key) => key.includes(".range["))) reset.hidden = false;
      });
    }),
  );
  return { element, show };
}
