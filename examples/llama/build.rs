fn main() {
    if let Err(error) = ggml_fat_builder::Builder::new().stage_beside_binary() {
        panic!("{error}");
    }
}
