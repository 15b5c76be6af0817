//! The operator runner: case files, workers and reports.
