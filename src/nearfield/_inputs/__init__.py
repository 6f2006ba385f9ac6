"""What users hold becomes tables of rows that can be read a block at a time."""
