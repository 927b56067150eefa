// Plain words for the service's options and their values.

import { sentenceCase } from "./format.js";

export const LABELS = {
  alpha: "Chance of any false discovery",
  annotation: "Gene symbols",
  budget: "Budget",
  by: "Column of groups",
  calibration: "Source of error rates",
  capacity: "Most cases to keep",
  column: "Column of scores",
  columns: "Columns to read",
  compare: "Groups to compare",
  colour_by: "Colour by",
  components: "Number the connected groups",
  continuous: "Of those, measurements",
  covariates: "Adjust for",
  curve: "Count at other thresholds",
  decimal_mark: "Decimal mark",
  device: "Run on",
  df: "Degrees of freedom",
  direction: "Direction of hits",
  discovery_cost: "Cost in the second stage",
  effect: "Size of a signal",
  estimator: "Estimator",
  factors: "Of those, numbered groups",
  false_positive_cost: "Cost of a false claim",
  fdr: "False discovery rate",
  gene_sets: "Gene sets",
  genes: "Genes",
  groups: "Column of groups",
  header_line: "Line of headings",
  holds: "Read the file as",
  hub_degree: "Partners that a gene needs",
  id_column: "Column of names",
  independent: "Scores are independent",
  J: "Dependence",
  kernel: "Kernel",
  kind: "Kind of score",
  layer: "Layer or assay",
  max_edges: "Most pairs to keep",
  mdr: "Share of hits that may be lost",
  method: "Measure",
  min_abs_r: "Weakest |r| to keep",
  min_effect: "Weakest signal that matters",
  min_mean: "Lowest mean to keep",
  missing: "Missing values",
  modules: "Test modules too",
  moderated: "Moderate the variances",
  most_variable: "Most variable genes only",
  names_from: "Column of gene names",
  neighbours: "Partners for each gene",
  null: "Null distribution",
  null_df: "Null degrees of freedom",
  null_mean: "Null mean",
  null_sd: "Null SD",
  one_per_gene: "Keep one probe for each gene",
  outcome: "Gene or trait to follow",
  p_sides: "Sides of the p-values",
  permutations: "Permutations",
  planned_stages: "Stages planned",
  plate: "Column of plates",
  power: "Power wanted",
  proportion: "Known share of signals",
  r: "Correlation of interest",
  r_first: "Correlation in the first group",
  r_second: "Correlation in the second group",
  reference: "Reference wells",
  remove_pcs: "Components to remove",
  replicate_by: "Column that names replicates",
  require: "Judge the groups",
  resolution: "Fineness of modules",
  rho: "Fixed threshold on |r|",
  rule: "Rule",
  sample_sheet: "Sample sheet",
  sample_weights: "Sample weights",
  screening_cost: "Cost in the first stage",
  seed: "Random seed",
  sheet: "Worksheet or file inside",
  sign: "Sign of correlations",
  signal_mean: "Signal mean",
  signal_sd: "Signal SD",
  signed: "Genes of a module rise together",
  signals: "Real hits among them",
  skip_columns: "Skip columns",
  skip_samples: "Samples to leave out",
  subsets: "List groups by gene",
  test: "Test",
  tested: "Number of genes of interest",
  top: "Strongest pairs only",
  transform: "Transform",
  treatments: "Groups",
  two_sided: "Direction is unknown",
  variables: "Genes of interest",
  variables_in: "Genes are in",
  where: "Only samples where",
};

const FOR_TABLES = { where: "Only rows where" };

/** `holds` says what the data is, where that changes the wording. */
export const labelOf = (name, holds) =>
  (holds === "table" && FOR_TABLES[name]) || (LABELS[name] ?? sentenceCase(name));

// The values that do not explain themselves. Any other is shown as it is.
const VALUES = {
  calibration: { adaptive: "the genes' shapes", permutation: "permutations" },
  device: { cpu: "CPU", gpu: "GPU" },
  holds: { matrix: "a matrix", table: "a table of scores" },
  kind: {
    z: "z-scores",
    t: "t statistics",
    r: "correlations",
    p: "p-values",
    "log-p": "natural logs of p-values",
    "log10-p": "log10 of p-values",
    "minus-log10-p": "−log10 of p-values",
  },
  method: {
    pearson: "Pearson",
    spearman: "Spearman",
    "rank-normal": "normal scores of ranks",
    bicor: "biweight midcorrelation",
    partial: "partial correlation",
  },
  missing: { pairwise: "use the samples that a pair shares", drop: "drop the gene", error: "stop" },
  rule: { bh: "Benjamini-Hochberg", lfdr: "local FDR" },
  transform: { log1p: "log(1 + x)" },
};
const RATES = ["alpha", "fdr", "mdr", "power"];

/** Every digit is shown, since this is what will run. */
export function valueText(name, value) {
  if (Array.isArray(value)) {
    const between = typeof value[0] === "number" ? " and " : ", ";
    return value.map((each) => valueText(name, each)).join(between);
  }
  if (value === null) return "no limit";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value === "number") {
    const style = RATES.includes(name) ? "percent" : "decimal";
    return value.toLocaleString("en-US", { style, maximumSignificantDigits: 15 });
  }
  return Object.hasOwn(VALUES[name] ?? {}, value) ? VALUES[name][value] : value;
}

export const settingText = (name, value, holds) =>
  value === true ? labelOf(name, holds) : `${labelOf(name, holds)}: ${valueText(name, value)}`;
