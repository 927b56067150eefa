# Screen a matrix from R, with httr2 and jsonlite.
#   GPUSCREEN_URL=https://gpu.example.org GPUSCREEN_API_KEY=... Rscript screen.R expr.tsv.gz results
# These may follow, each on its own:
#   sample_sheet=samples.tsv covariates=age,sex   for every analysis
#   cross=mirna.tsv                               adds results/cross/
#   modules=TRUE gene_sets=hallmark.gmt           adds results/modules/
library(httr2)

# A request that is repeated while the service is busy or restarting.
api <- function(...) {
  explanation <- function(response) {
    if (identical(resp_content_type(response), "application/problem+json")) {
      resp_body_json(response, check_type = FALSE)$detail
    }
  }
  request(Sys.getenv("GPUSCREEN_URL")) |>
    req_url_path_append("v1", ...) |>
    req_auth_bearer_token(Sys.getenv("GPUSCREEN_API_KEY")) |>
    req_retry(max_seconds = 300, is_transient = \(r) resp_status(r) %in% c(429, 502, 503, 504)) |>
    req_error(body = explanation)
}

answer <- function(request) resp_body_json(req_perform(request))

# The name of a file; a matrix or a data frame is written to one.
as_file <- function(data) {
  if (is.character(data) && !is.matrix(data)) {
    return(data)
  }
  file <- tempfile(fileext = ".csv")
  write.csv(data, file)
  file
}

# Gives the dataset's id. `data` has genes in rows, and `sample_sheet` samples. Reading options may
# follow: upload("traits.csv", variables_in = "columns").
upload <- function(data, sample_sheet = NULL, ...) {
  files <- Filter(Negate(is.null), list(file = data, sample_sheet = sample_sheet))
  parts <- lapply(files, \(each) curl::form_file(as_file(each)))
  answer(api("datasets") |> req_url_query(...) |> req_body_multipart(!!!parts))$id
}

# These take the ids of datasets. Options have their usual names: screen(id, alpha = 0.01).
screen <- function(dataset, ...) run("screens/auto", data = stored(dataset), ...)

cross <- function(a, b, ...) run("screens/cross", a = stored(a), b = stored(b), ...)

# `gene_sets` is the name of a GMT file. The sample sheet's columns are the traits.
modules <- function(dataset, gene_sets = NULL, ...) {
  sets <- if (!is.null(gene_sets)) stored(upload(gene_sets, holds = "gene_sets"))
  run("modules", data = stored(dataset), gene_sets = sets, ...)
}

stored <- function(id) list(dataset = id)

run <- function(route, ...) {
  job <- api(route) |>
    req_headers(Prefer = "respond-async", `Idempotency-Key` = unique_key()) |>
    req_body_json(Filter(Negate(is.null), list(...)), digits = NA) |>
    answer()
  while (job$status %in% c("queued", "running")) {
    job <- api("jobs", job$id) |> req_headers(Prefer = "wait=30") |> answer()
  }
  # If the job failed, this stops with the reason.
  result <- api("jobs", job$id, "result") |> req_url_query(rows = 0) |> answer()
  for (name in names(result$tables)) result[[name]] <- fetch_table(job$id, name)
  result
}

# Not from sample(), which set.seed() would make repeat.
unique_key <- function() paste(openssl::rand_bytes(16), collapse = "")

fetch_table <- function(job, name) {
  file <- tempfile()
  on.exit(unlink(file))
  api("jobs", job, name) |> req_url_query(format = "tsv") |> req_perform(path = file)
  # Names stay text, so that genes called NA, T or 001 survive.
  named <- c("variable", "partner", "source", "target", "sample", "gene_set")
  text <- intersect(named, strsplit(readLines(file, 1), "\t")[[1]])
  classes <- setNames(rep("character", length(text)), text)
  read.delim(file, colClasses = if (length(text)) classes else NA, na.strings = "")
}

write_tables <- function(result, folder) {
  writeLines(c(result$summary, unlist(result$notes)))
  dir.create(folder, showWarnings = FALSE, recursive = TRUE)
  for (name in names(result$tables)) {
    file <- file.path(folder, paste0(name, ".tsv"))
    write.table(result[[name]], file, sep = "\t", row.names = FALSE, qmethod = "double")
  }
}

if (sys.nframe() == 0) { # run as a script, not by source()
  arguments <- commandArgs(trailingOnly = TRUE)
  out <- arguments[2]
  given <- as.list(setNames(sub("^[^=]*=", "", arguments), sub("=.*", "", arguments))[-(1:2)])
  covariates <- if (!is.null(given$covariates)) strsplit(given$covariates, ",")[[1]]

  id <- upload(arguments[1], given$sample_sheet)
  write_tables(screen(id, alpha = 0.05, covariates = covariates), out)
  if (!is.null(given$cross)) {
    result <- cross(id, upload(given$cross), alpha = 0.05, covariates = covariates)
    write_tables(result, file.path(out, "cross"))
  }
  if (isTRUE(as.logical(given$modules))) {
    write_tables(modules(id, given$gene_sets, covariates = covariates), file.path(out, "modules"))
  }
}
