"""The works that a methods paragraph may cite, by the key with which it cites them."""

REFERENCES = {
    "Anders and Huber, 2010": "Anders, S. and Huber, W. (2010). Differential expression analysis "
    "for sequence count data. Genome Biology 11, R106.",
    "Benjamini and Hochberg, 1995": "Benjamini, Y. and Hochberg, Y. (1995). Controlling the false "
    "discovery rate: a practical and powerful approach to multiple testing. Journal of the Royal "
    "Statistical Society B 57, 289-300.",
    "Berk and Jones, 1979": "Berk, R. H. and Jones, D. H. (1979). Goodness-of-fit test statistics "
    "that dominate the Kolmogorov statistics. Zeitschrift für Wahrscheinlichkeitstheorie und "
    "verwandte Gebiete 47, 47-59.",
    "Cai, Jeng and Jin, 2011": "Cai, T. T., Jeng, X. J. and Jin, J. (2011). Optimal detection of "
    "heterogeneous and heteroscedastic mixtures. Journal of the Royal Statistical Society B 73, "
    "629-662.",
    "Cai and Sun, 2017": "Cai, T. T. and Sun, W. (2017). Optimal screening and discovery of sparse "
    "signals with applications to multistage high-throughput studies. Journal of the Royal "
    "Statistical Society B 79, 197-223.",
    "Donoho and Jin, 2004": "Donoho, D. and Jin, J. (2004). Higher criticism for detecting sparse "
    "heterogeneous mixtures. Annals of Statistics 32, 962-994.",
    "Efron, 2004": "Efron, B. (2004). Large-scale simultaneous hypothesis testing: the choice of a "
    "null hypothesis. Journal of the American Statistical Association 99, 96-104.",
    "Haupt, Castro and Nowak, 2011": "Haupt, J., Castro, R. M. and Nowak, R. (2011). Distilled "
    "sensing: adaptive sampling for sparse detection and estimation. IEEE Transactions on "
    "Information Theory 57, 6222-6235.",
    "Hero and Rajaratnam, 2011": "Hero, A. and Rajaratnam, B. (2011). Large-scale correlation "
    "screening. Journal of the American Statistical Association 106, 1540-1552.",
    "Jin and Cai, 2007": "Jin, J. and Cai, T. T. (2007). Estimating the null and the proportion of "
    "nonnull effects in large-scale multiple comparisons. Journal of the American Statistical "
    "Association 102, 495-506.",
    "Langfelder and Horvath, 2008": "Langfelder, P. and Horvath, S. (2008). WGCNA: an R package "
    "for weighted correlation network analysis. BMC Bioinformatics 9, 559.",
    "Langfelder and Horvath, 2012": "Langfelder, P. and Horvath, S. (2012). Fast R functions for "
    "robust correlations and hierarchical clustering. Journal of Statistical Software "
    "46(11), 1-17.",
    "Langfelder, Luo, Oldham and Horvath, 2011": "Langfelder, P., Luo, R., Oldham, M. C. and "
    "Horvath, S. (2011). Is my network module preserved and reproducible? PLoS Computational "
    "Biology 7, e1001057.",
    "Schäfer and Strimmer, 2005": "Schäfer, J. and Strimmer, K. (2005). A shrinkage approach to "
    "large-scale covariance matrix estimation and implications for functional genomics. "
    "Statistical Applications in Genetics and Molecular Biology 4, Article 32.",
    "Simes, 1986": "Simes, R. J. (1986). An improved Bonferroni procedure for multiple tests of "
    "significance. Biometrika 73, 751-754.",
    "Smyth, 2004": "Smyth, G. K. (2004). Linear models and empirical Bayes methods for assessing "
    "differential expression in microarray experiments. Statistical Applications in Genetics and "
    "Molecular Biology 3, Article 3.",
    "Traag, Waltman and van Eck, 2019": "Traag, V. A., Waltman, L. and van Eck, N. J. (2019). From "
    "Louvain to Leiden: guaranteeing well-connected communities. Scientific Reports 9, 5233.",
    "Wang, Gui, Su, Sabatti and Owen, 2022": "Wang, J., Gui, L., Su, W. J., Sabatti, C. and Owen, "
    "A. B. (2022). Detecting multiple replicating signals using adaptive filtering procedures. "
    "Annals of Statistics 50, 1890-1909.",
    "Westfall and Young, 1993": "Westfall, P. H. and Young, S. S. (1993). Resampling-Based "
    "Multiple Testing: Examples and Methods for p-Value Adjustment. Wiley, New York.",
    "Yekutieli and Benjamini, 1999": "Yekutieli, D. and Benjamini, Y. (1999). Resampling-based "
    "false discovery rate controlling multiple test procedures for correlated test statistics. "
    "Journal of Statistical Planning and Inference 82, 171-196.",
}
