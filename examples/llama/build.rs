fn main() {
    if let Err(error) = ggml_fat_builder::Builder::new().stage_beside_binary() {
        panic!("{error}");
    }
    // llama-cpp-2 puts libllama and libggml beside the binary too.
    println!("cargo::rustc-link-arg=-Wl,--disable-new-dtags,-rpath,$ORIGIN");
}
