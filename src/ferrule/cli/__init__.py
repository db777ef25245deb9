"""The commands: each turns arguments into options, runs an engine and prints the outcome."""
