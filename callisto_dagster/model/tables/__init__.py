"""Every Delta table, declared once. The writer, the asset checks and the reference page follow from these."""
