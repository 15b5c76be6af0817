//! Packs, audits and installs archives of CPU variants.
