//! Finds the CPU variants, picks the best one that runs here, and says why.
