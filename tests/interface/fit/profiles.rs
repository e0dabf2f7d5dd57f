//! What a fitted profile predicts, when it warns, and its file.

use approx::assert_relative_eq;
use rooftest::{Estimate, Fit, Format, Network, Op, Phase, Profile, Setting, Spec, Timings};
use rstest::rstest;

use super::{assert_warns, fit, invented_rows, invented_time, spec};
use crate::workload;

fn profile_of(op: Op) -> Profile {
    fit(invented_rows(op, 80, 1)).profile().clone()
}

fn estimate(profile: &Profile, text: &str) -> Estimate {
    profile.estimate(&workload(text), None).unwrap()
}

fn reloaded(profile: &Profile, edit: impl Fn(String) -> String) -> rooftest::Result<Profile> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("profile.yaml");
    profile.save(&path).unwrap();
    std::fs::write(&path, edit(std::fs::read_to_string(&path).unwrap())).unwrap();
    Profile::load(&path)
}

#[test]
fn it_warns_only_outside_the_fitted_range_and_still_predicts() {
    let profile = profile_of(Op::Gemm);
    assert_eq!(estimate(&profile, "gemm:m=100,n=1000,k=1000").warnings().count(), 0);
    for (keys, cause) in [
        (
            "m=20000,n=1000,k=1000",
            "outside the fitted range: `m` is 20000, and the timings have 1 to",
        ),
        ("m=100,n=1000,k=32", "`k` is 32"),
        ("m=100,n=1000,k=1000,batch=4", "`batch` is 4, and the timings have only 1"),
        ("m=3000,n=7000,k=7000", "it has 294 GFLOP, and the largest timed shape has"),
    ] {
        let text = format!("gemm:{keys}");
        let estimate = estimate(&profile, &text);
        assert_warns(estimate.warnings(), cause);
        let ratio = estimate.predicted().unwrap() / invented_time(&workload(&text));
        assert_relative_eq!(ratio, 1.0, epsilon = 0.2);
    }
}

#[test]
fn a_doubtful_fit_is_still_doubted_where_it_predicts() {
    let text = "add:n=1000000";
    assert_eq!(estimate(&profile_of(Op::Add), text).warnings().count(), 0);
    let few = fit(invented_rows(Op::Add, 19, 1));
    assert_warns(estimate(few.profile(), text).warnings(), "under 20 shapes of add in f32");
    let in_wrong_unit = |file: String| file.replacen("measured_s: ", "measured_s: 1e-9 #", 1);
    let stored = estimate(&reloaded(&profile_of(Op::Add), in_wrong_unit).unwrap(), text);
    assert_eq!(stored.predicted(), None);
    assert_warns(stored.warnings(), "fitted to impossible times");
}

#[test]
fn a_gemv_is_a_gemm_of_one_row_and_other_families_get_only_a_bound() {
    let profile = profile_of(Op::Gemm);
    let gemv = estimate(&profile, "gemv:n=2000,k=1000");
    assert_eq!(gemv.predicted(), estimate(&profile, "gemm:m=1,n=2000,k=1000").predicted());
    assert_warns(gemv.warnings(), "predicted from the timings of gemm in f32");
    let text = "gemm:m=8,n=2000,k=1000,format=f16";
    let other = estimate(&profile, text);
    assert_eq!(
        (other.predicted(), other.bound()),
        (None, spec().estimate(&workload(text)).bound())
    );
    assert_warns(other.warnings(), "no timings of gemm in f16, only of gemm in f32");
}

#[test]
fn a_step_counts_untimed_operators_at_their_bound_while_they_are_the_lesser_part() {
    let setting = Setting::new().format(Format::F32).phase(Phase::Decode);
    let step = Network::load("gpt2").unwrap().step(&setting).unwrap();
    let estimate = profile_of(Op::Gemm).estimate_step(&step, None).unwrap();
    let time_s = |(operator, on_device): (&rooftest::StepOperator, &rooftest::OperatorEstimate)| {
        match operator.workload().filter(|one| matches!(one.op(), Op::Gemm | Op::Gemv)) {
            Some(product) => invented_time(product).get() * operator.calls() as f64,
            None => on_device.bound().get(),
        }
    };
    let right_s: f64 = step.operators().iter().zip(estimate.operators()).map(time_s).sum();
    assert_relative_eq!(estimate.predicted().unwrap().get(), right_s, max_relative = 0.15);
    assert!(estimate.is_partial() && estimate.to_string().contains("hold it to no budget"));
    assert_eq!(profile_of(Op::Add).estimate_step(&step, None).unwrap().predicted(), None);
}

#[test]
fn the_file_keeps_everything_and_the_power_mode_too() {
    let spec = Spec::named("jetson-orin-nano-8gb").unwrap().with_mode("7W").unwrap();
    let rows = Op::ALL.iter().flat_map(|op| invented_rows(*op, 5, 1));
    let rows = rows.map(|(shape, time)| (shape, rooftest::Seconds::new(20.0 * time.get())));
    let fit = Fit::new(&spec, &Timings::new(rows).unwrap()).unwrap();
    let profile = reloaded(fit.profile(), |text| text).unwrap();
    assert_eq!(&profile, fit.profile());
    assert_eq!(profile.datasheet().unwrap().peaks(), spec.peaks());
}

#[rstest]
#[case("launches:", "launchs:", "unknown cost term `launchs`; did you mean `launches`?")]
#[case("launches: ", "launches: -", "`launches` must be zero or more")]
#[case("  n:", "  m:", "range: unknown key `m`")]
#[case("workload: add:", "workload: gelu:", "`shapes` must be of add in f32")]
#[case("bandwidth_gb_s: ", "bandwidth_gb_s: -", "bandwidth_gb_s")]
#[case("weight:", "wieght:", "did you mean `weight`?")]
fn a_damaged_file_is_refused(#[case] from: &str, #[case] to: &str, #[case] cause: &str) {
    let profile = fit(invented_rows(Op::Add, 5, 1)).profile().clone();
    let message = reloaded(&profile, |text| text.replacen(from, to, 1)).unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
}
