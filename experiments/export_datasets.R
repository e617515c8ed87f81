# Writes the files behind jaxllq.datasets. Run from the repository root: Rscript experiments/export_datasets.R
export <- function(name, ...) {
  write.csv(data.frame(...), sprintf("jaxllq/edges/data/%s.csv", name), row.names = FALSE, quote = FALSE)
}
with(MASS::menarche, export("menarche", x = Age, y = Menarche, trials = Total))
with(boot::downs.bc, export("down_syndrome", x = age, y = r, trials = m))
