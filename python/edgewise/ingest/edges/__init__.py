"""From tables, arrays and matrices to the sorted edges."""
