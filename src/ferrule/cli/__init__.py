"""The commands: each turns arguments into options, runs an engine and prints the outcome."""

import gc

# A command makes few objects and soon exits. Looking for cycles among them would be a tenth of a small link.
gc.disable()
