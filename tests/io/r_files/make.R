# Writes the files in this folder: Rscript make.R. They were made with R 4.2 and Bioconductor 3.16.
suppressMessages({
  library(Matrix); library(SingleCellExperiment); library(edgeR); library(SeuratObject)
})
ids <- paste0("ENSG0000000000", 1:9)
counts <- matrix(1:36, 9, dimnames = list(ids, paste0("S", 1:4)))
symbols <- c("TP53", NA, LETTERS[1:7])
samples <- data.frame(
  dose = factor(c(10, 1, NA, 1)), age = c(30, 41.5, NA, 28), ill = c(TRUE, FALSE, NA, TRUE),
  day = as.Date("2020-01-31") + 0:3, site = c("Z\u00fcrich", iconv("K\u00f6ln", "UTF-8", "latin1"), NA, "NA"),
  row.names = colnames(counts)
)
sparse <- as(counts * 1, "CsparseMatrix")
genes <- data.frame(GENENAME = "a long title", SYMBOL = symbols, row.names = ids)

saveRDS(counts, "matrix.rds")
saveRDS(unname(counts), "unnamed.rds", compress = FALSE)
saveRDS(t(counts), "samples_in_rows.rds", compress = "bzip2", version = 2)
saveRDS(sparse, "sparse.rds", compress = "xz")
saveRDS(counts, "ascii.rds", ascii = TRUE)
with_gaps <- counts / 2
with_gaps[2, 1] <- NA
rownames(with_gaps) <- 101:109  # kept as numbers until they are used
saveRDS(with_gaps, "missing.rds")
saveRDS(data.frame(Entrez_Gene_Id = 1e5 * 1:9, biotype = factor("coding"), Length = 900:908, counts,
                   row.names = NULL), "frame.rds")
saveRDS(samples[4:1, ], "samples.rds")
saveRDS(DataFrame(stat = c(1.5, NA, -2), padj = c(0.1, NA, 0.04), row.names = ids[1:3]), "results.rds")
saveRDS(c(a = 0.5, b = NA, c = 0.01), "vector.rds")

assays <- list(counts = counts, logcounts = sparse / 2)
saveRDS(SummarizedExperiment(assays, colData = samples, rowData = genes), "summarized.rds")
ranges <- GRanges("chr1", IRanges(1:9, width = 5, names = ids), gene_name = symbols)
saveRDS(SummarizedExperiment(assays, colData = samples, rowRanges = ranges), "ranged.rds")
saveRDS(SingleCellExperiment(assays, colData = samples, rowData = genes), "single_cell.rds", compress = "xz")
saveRDS(Biobase::ExpressionSet(counts, Biobase::AnnotatedDataFrame(samples),
                               Biobase::AnnotatedDataFrame(genes)), "expression_set.rds")
saveRDS(DGEList(counts, samples = samples, genes = genes), "dgelist.rds")
saveRDS(SummarizedExperiment(list(DelayedArray::DelayedArray(counts))), "delayed.rds")
saveRDS(CreateSeuratObject(sparse), "seurat.rds")

run <- compiler::cmpfun(function(x) for (k in 1:2) file.create("ran"))
delayedAssign("promise", file.create("ran"))
bytes <- as.raw(1:3)
loop <- new.env()
loop$self <- loop
save(run, promise, bytes, loop, counts, file = "one_matrix.RData", eval.promises = FALSE)
study <- list(values = counts * 2L, title = "A study")
save(counts, samples, study, file = "several.RData")
