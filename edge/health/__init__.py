"""Features to the comprehensive health indicator (CHI)."""
