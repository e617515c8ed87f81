# Writes the files behind jaxllq.datasets. Run from the repository root: Rscript experiments/export_datasets.R
export <- function(name, ...) {
  write.csv(data.frame(...), sprintf("jaxllq/datasets/%s.csv", name), row.names = FALSE, quote = FALSE)
}
with(MASS::menarche, export("menarche", x = Age, y = Menarche, trials = Total))
with(boot::downs.bc, export("down_syndrome", x = age, y = r, trials = m))
days <- round(diff(with(boot::coal, date[date > 1875.9 & date < 1951.5])) * 365.25)
counts <- tabulate(pmax(ceiling(days / 30), 1))
export("coal_mine_intervals", x = 30 * seq_along(counts) - 15, y = counts)
export("coal_mine_explosions", x = 1852:1961, y = tabulate(floor(boot::coal$date) - 1851, 110))
