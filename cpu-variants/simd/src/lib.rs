//! Vector primitives, one module per register width.
