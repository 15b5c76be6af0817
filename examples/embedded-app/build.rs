fn main() {
    if let Err(error) = ggml_fat_builder::Builder::new().embed() {
        panic!("{error}");
    }
}
