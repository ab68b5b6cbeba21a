"""The mechanical ventilation cohort of the Clinical XLNet paper, from MIMIC-III tables."""
