//! `ggml-fat export-ops`.

use super::Scratch;

/// The header of a one-layer model, with no weights after it.
fn gguf(architecture: &str, tensors: &[(String, Vec<u64>)], parts: u32) -> Vec<u8> {
    let text = |text: &str| [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat();
    let counts =
        [("block_count", 1), ("context_length", 512), ("attention.head_count", 4), ("attention.head_count_kv", 2)];
    let mut settings = vec![
        ("general.architecture".to_owned(), 8_u32, text(architecture)),
        ("split.count".to_owned(), 4, parts.to_le_bytes().into()),
        ("tokenizer.ggml.tokens".to_owned(), 9, [&8_u32.to_le_bytes()[..], &1_u64.to_le_bytes(), &text("a")].concat()),
        (format!("{architecture}.attention.layer_norm_rms_epsilon"), 6, 1e-6_f32.to_le_bytes().into()),
    ];
    for (key, count) in counts.into_iter().chain([("expert_used_count", 2_u32)]) {
        settings.push((format!("{architecture}.{key}"), 4, count.to_le_bytes().into()));
    }
    let mut bytes = b"GGUF\x03\0\0\0".to_vec();
    bytes.extend([tensors.len(), settings.len()].into_iter().flat_map(|count| (count as u64).to_le_bytes()));
    for (key, kind, value) in settings {
        bytes.extend([text(&key), kind.to_le_bytes().into(), value].concat());
    }
    for (name, sizes) in tensors {
        let q8_0_or_f32: u32 = if sizes.len() > 1 { 8 } else { 0 };
        bytes.extend(text(name).into_iter().chain((sizes.len() as u32).to_le_bytes()));
        bytes.extend(sizes.iter().flat_map(|size| size.to_le_bytes()).chain(q8_0_or_f32.to_le_bytes()).chain([0; 8]));
    }
    bytes
}

fn tensors(architecture: &str) -> Vec<(String, Vec<u64>)> {
    let attention = "attn_norm=64 ffn_norm=64 attn_q=64,128 attn_k=64,64 attn_v=64,64 attn_output=128,64";
    let (dense, norms) = ("ffn_gate=64,96 ffn_up=64,96 ffn_down=96,64", "attn_q_norm=32 attn_k_norm=32");
    let experts = "ffn_gate_inp=64,5 ffn_gate_exps=64,96,5 ffn_up_exps=64,96,5 ffn_down_exps=96,64,5";
    let own = match architecture {
        "qwen2" => [dense, "attn_q.bias=128"],
        "qwen3" => [dense, norms],
        "qwen3moe" => [experts, norms],
        _ => [dense, ""],
    };
    let layer =
        [attention, own[0], own[1]].into_iter().flat_map(str::split_whitespace).map(|word| format!("blk.0.{word}"));
    let tensor = |word: String| {
        let (name, sizes) = word.split_once('=').unwrap();
        let suffix = if name.ends_with("bias") { "" } else { ".weight" };
        (format!("{name}{suffix}"), sizes.split(',').map(|size| size.parse().unwrap()).collect())
    };
    layer.chain(["token_embd=64,50", "output_norm=64"].map(String::from)).map(tensor).collect()
}

#[test]
fn each_architecture_exports_from_its_header_and_replays() {
    for (architecture, own_line) in [
        ("llama", "ROPE dst=f32:32,4,7 src0=f32:32,4,7 src1=i32:7 params=0,32,0,0,512,"),
        ("qwen2", "ADD dst=f32:128,7 src0=f32:128,7 src1=f32:128 "),
        ("qwen3", "RMS_NORM dst=f32:32,2,7 "),
        (
            "qwen3moe",
            "MUL_MAT_ID dst=f32:96,2,7 src0=q8_0:64,96,5 src1=f32:64,1,7 src2=i32:2,7,1,1:4,20,140,140 count=2",
        ),
    ] {
        let scratch = Scratch::new();
        scratch.write("model.gguf", gguf(architecture, &tensors(architecture), 1));
        let outcome = scratch.sh("ggml-fat export-ops model.gguf -o ops.txt -c 200 -u 7 && cat ops.txt");
        assert_eq!(outcome.err.lines().count(), 1, "{outcome:?}");
        let keys = "src1=f16:32,256,2,1:2,128,64,32768";
        outcome.expect(
            0,
            &[own_line, keys, "MUL_MAT dst=f32:50,7 src0=q8_0:64,50 ", "MUL_MAT dst=f32:50 src0=q8_0:64,50 "],
        );
        scratch.ops("--test-file ops.txt --require-support").expect(0, &[]);
    }
}

#[test]
fn a_split_model_exports_like_a_whole_one() {
    let (scratch, tensors) = (Scratch::new(), tensors("llama"));
    scratch.write("whole.gguf", gguf("llama", &tensors, 1));
    scratch.write("m-00001-of-00002.gguf", gguf("llama", &tensors[..4], 2));
    scratch.sh("ggml-fat export-ops m-00001* -o split.txt").expect(1, &["cannot read m-00002-of-00002.gguf"]);
    scratch.write("m-00002-of-00002.gguf", gguf("llama", &tensors[4..], 2));
    scratch.sh("ggml-fat export-ops m-00001* -o a && ggml-fat export-ops whole.gguf -o b && cmp a b").expect(0, &[]);
}

#[test]
fn a_model_that_cannot_be_exported_says_why_and_leaves_the_old_file() {
    let (scratch, tensors) = (Scratch::new(), tensors("llama"));
    let (whole, record) = (gguf("llama", &tensors, 1), "export-ops -o FILE -- PROGRAM");
    scratch.write("ops.txt", "old");
    for (bytes, causes) in [
        (gguf("mamba", &tensors, 1), ["its architecture is mamba", record]),
        (b"lmgg".to_vec(), ["not a GGUF file", record]),
        (gguf("llama", &tensors[1..], 1), ["no tensor blk.0.attn_norm.weight", record]),
        (whole[..whole.len() - 3].to_vec(), ["model.gguf", "cut short"]),
        ([&whole[..8], &[0xff; 16]].concat(), ["model.gguf", "damaged"]),
    ] {
        scratch.write("model.gguf", bytes);
        scratch.sh("ggml-fat export-ops model.gguf -o ops.txt").expect(1, &causes);
        assert_eq!(scratch.read("ops.txt"), "old");
    }
    scratch.sh("ggml-fat export-ops model.gguf -o ./model.gguf").expect(2, &["is an input"]);
}

/// The variants record only under a ggml host, which the suite `hosts` has. Here a script writes what they would.
#[test]
fn a_recording_is_merged_and_shows_where_the_time_went() {
    let scratch = Scratch::new();
    let log = "ggml-fat-ops 1\nSQR dst=f32:8 src0=f32:8 count=2 ns=1000000 name=a\n\
               NEG dst=f32:8,1,1,1:4,32,32,32 src0=f32:8 count=1 ns=3000000\n";
    scratch.write("log.txt", log);
    let record = |script: &str| scratch.sh(&format!("ggml-fat export-ops -o ops.txt -- sh -c '{script}'"));
    let twice = r#"cat log.txt log.txt >> "$GGML_FAT_RECORD""#;
    record(twice).expect(0, &["  75.0%        6.0         2  NEG\n  25.0%        2.0         4  SQR\n"]);
    assert!(scratch.read("ops.txt").contains("SQR dst=f32:8 src0=f32:8 count=4 ns=2000000 name=a\n"));
    record("true").expect(1, &["recorded no operator"]);
    scratch.ops("--test-file ops.txt").expect(0, &["2/2 tests passed"]);
    record(&format!("{twice}; exit 3")).expect(1, &["wrote 2 cases", "exited with status 3"]);
    scratch.sh("ggml-fat export-ops -o ops.txt -- ./absent").expect(1, &["cannot run ./absent"]);
}
