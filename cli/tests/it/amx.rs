//! What the audit makes of AMX.

use crate::audit::{function, is_clean, ours};
use crate::fixture::Sandbox;

#[test]
fn the_audit_allows_it_only_behind_zen4s_own_entry_point() {
    let (sandbox, bf16) = (Sandbox::new(), "vdpbf16ps %zmm0, %zmm0, %zmm0");
    let with = |name: &str| ours(bf16, &function(&format!("static void {name}"), "tdpbf16ps %tmm0, %tmm1, %tmm2"));
    sandbox.cc("p/libggml-cpu-x64.so", &ours("nop", ""), "");
    sandbox.cc("p/libggml-cpu-zen4.so", &with("extended_tier_entry"), "");
    is_clean(&sandbox, "");
    sandbox.cc("p/libggml-cpu-zen4.so", &with("another_tier_entry"), "");
    sandbox.run("audit p").fails("beyond zen4: tdpbf16ps");
    sandbox.cc("p/libggml-cpu-icelake.so", &with("extended_tier_entry"), "");
    sandbox.run("audit p").fails("beyond icelake").says("extended_tier_entry");
}
