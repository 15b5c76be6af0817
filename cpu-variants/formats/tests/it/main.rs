//! The formats against their documented layouts, and against themselves.

mod floats;
mod layouts;
mod round_trip;
