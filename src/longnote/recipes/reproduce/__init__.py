"""Run the Clinical XLNet paper from MIMIC-III's tables to its report."""
