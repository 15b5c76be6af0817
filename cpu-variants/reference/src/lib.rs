//! Operator cases, their seeded inputs and an independent f64 reference.
