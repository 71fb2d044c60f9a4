"""The lowest value of a written function, and whether it has one."""
