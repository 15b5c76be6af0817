//! Multiplies on the best of the CPU variants that lie in this program's own file.

use ggml_fat_loader::{DType, Loader, Tensor};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = ggml_fat_embedded::embedded!().unpack()?;
    let variant = Loader::new().dir(folder).load()?.variant;

    let (ones, mut product) = ([1.0_f32; 32], [0.0_f32]);
    let vector = || Tensor::contiguous(DType::F32, &[32], &ones);
    variant.context(0)?.mul_mat(vector()?, vector()?, &mut product)?;
    println!("{}: {}", variant.tier(), product[0]);
    Ok(())
}
