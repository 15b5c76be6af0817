use ggml_fat_kernels::Kernels;

pub fn runnable() -> impl Iterator<Item = &'static dyn Kernels> {
    ggml_fat_every_tier::tiers().into_iter()
}
