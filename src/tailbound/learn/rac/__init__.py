"""RAC's two quantile critics, and its decomposition of risk."""
