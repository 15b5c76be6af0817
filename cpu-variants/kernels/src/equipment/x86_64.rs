//! The micro-kernels of the x86-64 tiers. A strip's number is its columns. A tile's two numbers are its vectors
//! of rows and its columns.

use super::equip;
use crate::product::float::{Bf16Tiles, FloatDots, FloatTiles};
use crate::product::integer::{IntegerDots, IntegerTiles, RoundedTiles, SharedDots, WideDots};
use crate::product::strip::ByteStrips;
use ggml_fat_tiers::Amx;
use ggml_fat_tiers::table::{
    AlderLake, CascadeLake, Haswell, IceLake, IvyBridge, SandyBridge, SkylakeX, Sse42, X64, Zen4,
};

// AVX-VNNI keeps more sums in flight, since each waits for the one before. With 512 bits, Ice Lake loads one vector in
// a cycle and multiplies two, so those tiles are squarer, and the integer ones hold all their sums in registers.
// Sandy Bridge, Ivy Bridge and Skylake-X multiply words no faster than floats. Ice Lake's own micro-kernels take only
// the formats that gain from its byte tables.
equip! {
    X64: [SharedDots, IntegerDots, FloatDots] []
        [IntegerTiles<2, 4>, RoundedTiles<2, 4>, FloatTiles<2, 6>];
    Sse42: [SharedDots, IntegerDots, FloatDots] [ByteStrips<4>]
        [IntegerTiles<2, 4>, RoundedTiles<2, 4>, FloatTiles<2, 6>];
    SandyBridge: [SharedDots, IntegerDots, FloatDots] [ByteStrips<4>]
        [IntegerTiles<2, 4>, FloatTiles<2, 6>];
    IvyBridge: [SharedDots, IntegerDots, FloatDots] [ByteStrips<4>]
        [IntegerTiles<2, 4>, FloatTiles<2, 6>];
    Haswell: [SharedDots, IntegerDots, FloatDots] [ByteStrips<4>]
        [IntegerTiles<2, 4>, RoundedTiles<2, 4>, FloatTiles<2, 6>];
    AlderLake: [SharedDots, IntegerDots, FloatDots] [ByteStrips<4>]
        [IntegerTiles<2, 6>, RoundedTiles<2, 6>, FloatTiles<2, 6>];
    SkylakeX: [SharedDots, IntegerDots, FloatDots] [ByteStrips<6>]
        [IntegerTiles<3, 4>, FloatTiles<3, 8>];
    CascadeLake: [WideDots, SharedDots, IntegerDots, FloatDots] [ByteStrips<6>]
        [IntegerTiles<3, 4>, RoundedTiles<3, 4>, FloatTiles<3, 8>];
    IceLake: [SharedDots, IntegerDots] [ByteStrips<6>] [IntegerTiles<3, 4>] then CascadeLake;
    Zen4: [] [] [Bf16Tiles<3, 8>] then IceLake with Amx::detect();
}
