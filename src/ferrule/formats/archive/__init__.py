"""Static libraries, in the GNU, Microsoft, BSD and thin forms."""
