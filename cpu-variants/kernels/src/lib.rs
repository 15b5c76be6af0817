//! Hot loops, generic over the tier.
