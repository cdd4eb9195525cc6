"""The report: `findings` gathers a fit's tables, `figures` draws them and `sections` words them."""
