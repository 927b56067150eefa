"""One reader for each file format. `gpuscreen.io.reading` lists them."""
