"""From a formula and data to blocks of the design matrix: parse, learn, then build."""
