"""The host edge: all that touches files, threads, xarray or pandas. Each folder imports only from those before it.

readers, setup, storage, running, reports.
"""
