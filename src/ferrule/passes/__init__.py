"""Link passes that work on plain ids, and so serve every linker."""
