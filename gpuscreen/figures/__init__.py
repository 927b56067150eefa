"""The figures, as plain data. `gpuscreen.plots` turns them into plotly's."""
