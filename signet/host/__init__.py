"""Machines outside the cluster."""
