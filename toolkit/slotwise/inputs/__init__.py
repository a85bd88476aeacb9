"""Files and samples become the two tables: machines and jobs."""
