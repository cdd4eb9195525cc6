"""The HDF5 trace file."""
