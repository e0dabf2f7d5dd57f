//! Tells the crate how far it is optimised, so that an unoptimised build can refuse to time, and
//! has cargo watch the GPU source.

fn main() {
    let level = std::env::var("OPT_LEVEL").unwrap_or_default();
    println!("cargo::rustc-env=ROOFTEST_OPT_LEVEL={level}");
    // The GPU source is embedded by its folder, which cargo does not watch unasked.
    println!("cargo::rerun-if-changed=kernels");
}
