//! The micro-kernels of the x86-64 tiers. A tile's two numbers are its vectors of rows and its columns.

use super::equip;
use crate::product::float::{Bf16Tiles, FloatDots, FloatTiles};
use crate::product::integer::{IntegerDots, IntegerTiles};
use crate::product::{DotKernel, TileKernel};
use ggml_fat_tiers::table::{
    AlderLake, CascadeLake, Haswell, IceLake, IvyBridge, SandyBridge, SkylakeX, Sse42, X64, Zen4,
};

// With VNNI, each sum waits for the one before, so those tiles keep more in flight.
equip! {
    X64: [IntegerDots, FloatDots] [IntegerTiles<2, 4>, FloatTiles<2, 6>];
    Sse42: [IntegerDots, FloatDots] [IntegerTiles<2, 4>, FloatTiles<2, 6>];
    SandyBridge: [IntegerDots, FloatDots] [IntegerTiles<2, 4>, FloatTiles<2, 6>];
    IvyBridge: [IntegerDots, FloatDots] [IntegerTiles<2, 4>, FloatTiles<2, 6>];
    Haswell: [IntegerDots, FloatDots] [IntegerTiles<2, 4>, FloatTiles<2, 6>];
    AlderLake: [IntegerDots, FloatDots] [IntegerTiles<2, 6>, FloatTiles<2, 6>];
    SkylakeX: [IntegerDots, FloatDots] [IntegerTiles<2, 6>, FloatTiles<2, 12>];
    CascadeLake: [IntegerDots, FloatDots] [IntegerTiles<2, 8>, FloatTiles<2, 12>];
    IceLake: [IntegerDots, FloatDots] [IntegerTiles<2, 8>, FloatTiles<2, 12>];
    Zen4: [IntegerDots, FloatDots] [IntegerTiles<2, 8>, Bf16Tiles<2, 12>, FloatTiles<2, 12>];
}
