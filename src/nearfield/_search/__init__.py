"""Running a reduction over whole tables: the searched rows, the driver, and its routes."""
