"""Read a labels table: what each column is, and its values as outcomes and covariates."""
