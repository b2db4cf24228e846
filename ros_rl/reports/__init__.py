"""Reports of runs: HTML pages, CSV and TensorBoard exports, and the settings reference."""
