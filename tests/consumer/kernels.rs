//! What a user's crate would write. `cargo test --test consumer` runs it, and `run`, beside this
//! file, checks that it builds as such a crate.

use std::hint::black_box;
use std::time::Instant;

use rooftest::{Call, KernelTest, Network, Outcome, Setting, Work, Workload};
use rstest::rstest;

fn saxpy(n: u64) -> Call<'static> {
    Call::cold(Work::new(n, 2 * n, 12 * n), move || {
        let (x, mut y) = (vec![1.0f32; n as usize], vec![2.0f32; n as usize]);
        move || y.iter_mut().zip(&x).for_each(|(y, x)| *y += 0.5 * x)
    })
}

#[test]
fn saxpy_is_near_the_roof_and_takes_the_time_that_other_sizes_predict() {
    KernelTest::new("saxpy")
        .case(saxpy(1_000_000))
        .floor(0.3)
        .calibrate_on([150_000, 500_000, 2_500_000].map(saxpy))
        .assert();
}

/// It reports its own time, as a launch between two device events would.
fn add(workload: &Workload, passes: usize) -> Call<'static> {
    let n = workload.cost().flops().get() as usize;
    Call::cold(workload, move || {
        let (a, b, mut sum) = (vec![1.0f32; n], vec![2.0f32; n], vec![3.0f32; n]);
        move || {
            let start = Instant::now();
            for _ in 0..passes {
                black_box(&mut sum)
                    .iter_mut()
                    .zip(a.iter().zip(&b))
                    .for_each(|(sum, (a, b))| *sum = a + b);
            }
            start.elapsed()
        }
    })
}

#[rstest]
#[case::sound(1, Outcome::Passed, "pass")]
#[case::wasteful(16, Outcome::Failed, "under its floor of 25%")]
fn a_floor_tells_a_sound_kernel_from_a_wasteful_one(
    #[case] passes: usize,
    #[case] outcome: Outcome,
    #[case] words: &str,
) -> rooftest::Result<()> {
    let run =
        KernelTest::new("add").case(add(&"add:n=1000000".parse()?, passes)).floor(0.25).run()?;
    assert!(run.outcome() == outcome && run.to_string().contains(words), "{run}");
    Ok(())
}

#[test]
#[should_panic = "beats the roof"]
fn counts_that_overstate_the_work_fail() {
    let x = vec![1u32; 200_000];
    let sum = || _ = black_box(black_box(&x).iter().fold(0, |sum: u32, x| sum.wrapping_add(*x)));
    let many = move || (0..8).for_each(|_| sum());
    KernelTest::new("sum").case(Call::new(Work::new("x", 0, 1 << 30), many)).floor(0.1).assert();
}

#[test]
fn a_networks_counts_are_a_snapshot() -> rooftest::Result<()> {
    let step = Network::load("gpt2")?.step(&Setting::new())?.to_string();
    let params = step.lines().find(|line| line.starts_with("params ")).unwrap_or_default();
    insta::assert_snapshot!(params.split_whitespace().last().unwrap_or_default(), @"124,439,808");
    Ok(())
}
