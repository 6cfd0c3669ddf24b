"""Telling the workload that its files have changed: by HTTP, by a signal, or by a command."""
