"""Workloads, models and server launchers that both tests and benchmarks use."""
