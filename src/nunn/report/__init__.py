"""HTML reports and network diagrams."""
