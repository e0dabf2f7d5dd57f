//! The gate again, under a name that sorts last. Cargo runs tests in the order of their names and stops
//! at the first that fails, so in a plain `cargo test` a red gate hides no other test.

#[path = "gate/main.rs"]
mod gate;

fn main() -> std::process::ExitCode {
    gate::main()
}
