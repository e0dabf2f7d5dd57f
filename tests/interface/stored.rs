//! Files that users keep. The samples in fixtures/stored/ are never regenerated: if one no longer
//! reads, mend the reader.

use std::fs;
use std::path::{Path, PathBuf};

use approx::assert_relative_eq;
use rooftest::{
    Baseline, Case, Device, ErrorKind, Format, Gate, Logits, Network, OperatorKind, Outcome, Phase,
    Plan, Profile, Result, Run, Setting, Spec, Suite, Unit, Verdict,
};
use rstest::rstest;
use tempfile::TempDir;

use crate::workload;

type Open = fn(&Path) -> Result<()>;

const KINDS: [(&str, Open); 7] = [
    ("baseline", |path| Baseline::load(path).map(drop)),
    ("network", |path| Network::load(path).map(drop)),
    ("plan", |path| Plan::load(path).map(drop)),
    ("profile", |path| Profile::load(path).map(drop)),
    ("run", |path| Run::load(path).map(drop)),
    ("spec", |path| Spec::load(path).map(drop)),
    ("suite", |path| Suite::load(path).map(drop)),
];

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/stored").join(name)
}

fn text_of(name: &str) -> String {
    fs::read_to_string(stored(name)).unwrap()
}

fn open<T>(name: &str, text: &str, load: impl Fn(&Path) -> Result<T>) -> Result<T> {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join(name), text).unwrap();
    load(&folder.path().join(name))
}

fn predicted_s(profile: &Profile, text: &str) -> Option<f64> {
    profile.estimate(&workload(text), None).unwrap().predicted().map(|time| time.get())
}

/// Each shape of a profile with its measured time, read without the code under test.
fn shapes_of(name: &str) -> Vec<(String, f64)> {
    let text = text_of(name);
    let values = |key| text.lines().filter_map(move |line| Some(line.split_once(key)?.1));
    let times = values(" measured_s: ").map(|time| time.parse().unwrap());
    values("- workload: ").map(str::to_owned).zip(times).collect()
}

#[test]
fn every_sample_opens_and_a_newer_schema_is_refused_as_such() {
    let names = fs::read_dir(stored("")).unwrap().map(|entry| entry.unwrap().file_name());
    let names = Vec::from_iter(names.map(|name| name.into_string().unwrap()));
    for name in names.iter().filter(|name| *name != "README.md") {
        let (_, load) = KINDS.iter().find(|(kind, _)| name.starts_with(kind)).expect(name);
        load(&stored(name)).unwrap();
        let (now, later) = match name.ends_with(".json") {
            true => ("\"schema\": 1,", ["\"schema\": 99,", "\"schema\": 99, \"new_key\": 1,"]),
            false => ("schema: 1\n", ["schema: 99\n", "schema: 99\nnew_key: 1\n"]),
        };
        for later in later {
            let error = open(name, &text_of(name).replacen(now, later, 1), load).unwrap_err();
            let says = |part| error.to_string().contains(part);
            assert!(
                says(name.as_str()) && says("`schema` is 99") && says("use a newer"),
                "{error}"
            );
            assert_eq!(error.kind(), ErrorKind::Input);
        }
    }
    for (kind, _) in KINDS {
        assert!(names.iter().any(|name| name.starts_with(kind)), "no sample of a {kind}");
    }
}

#[rstest]
#[case("profile-fitted.yaml", "spec", "is a profile, not a spec file; give it to `--profile`")]
#[case("run.json", "baseline", "is a run, not a baseline")]
#[case("run.json", "profile", "is a run, not a profile")]
#[case("baseline.yaml", "profile", "is a baseline, not a profile")]
#[case("spec.yaml", "suite", "is a spec file, not a suite")]
#[case("suite.yaml", "network", "is a suite, not a list of layers")]
#[case("plan.yaml", "network", "is a plan, not a list of layers")]
#[case("network.yaml", "plan", "is a list of layers, not a plan")]
fn one_kind_is_not_taken_for_another(#[case] name: &str, #[case] kind: &str, #[case] cause: &str) {
    let (_, load) = KINDS.iter().find(|(own, _)| *own == kind).unwrap();
    let error = load(&stored(name)).unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
}

#[rstest]
#[case("schema: 1\ngroups: [{workloads: ['add:n=1']}]\ndevices: [cpu]")]
#[case("schema: 1\ndevices: [cpu]\nworkloads: ['add:n=1']")]
fn a_stray_key_does_not_make_another_kind(#[case] text: &str) {
    let error = open("s.yaml", text, |path| Suite::load(path)).unwrap_err().to_string();
    assert!(error.contains("unknown key `devices`"), "{error}");
}

#[test]
fn a_cpu_profile_has_its_device_and_roofs() {
    let profile = Profile::load(stored("profile-cpu.yaml")).unwrap();
    assert_eq!(profile.device_name(), "Intel(R) Xeon(R) Processor @ 2.60GHz");
    assert_eq!((profile.device_id(), Vec::from_iter(profile.thread_counts())), ("cpu", vec![1]));
    let estimate = profile.estimate(&workload("gemm:m=1024,n=1024,k=1024"), None).unwrap();
    assert_eq!((estimate.unit(), estimate.peak().get()), (Unit::FmaF32, 167194592299.9053));
    let levels = Vec::from_iter(estimate.levels().iter().map(|level| level.name()));
    assert_eq!(levels, ["l1", "l2", "l3", "dram"]);
}

/// Tuning may move a CPU's terms a little, or give a shape to another variant than was timed on it.
#[rstest]
#[case("profile-cpu.yaml", 91, 0.25)]
#[case("profile-gpu.yaml", 24, 0.15)]
#[case("profile-fitted.yaml", 12, 0.15)]
fn a_profile_still_predicts_the_times_that_it_holds(
    #[case] name: &str,
    #[case] count: usize,
    #[case] tolerance: f64,
) {
    let (profile, shapes) = (Profile::load(stored(name)).unwrap(), shapes_of(name));
    assert_eq!(shapes.len(), count);
    for (shape, measured_s) in shapes {
        let error = measured_s / predicted_s(&profile, &shape).expect(&shape) - 1.0;
        assert!(error.abs() <= tolerance, "{shape} is off by {error}");
    }
}

/// A new variant may take these over, but the stored ones must still be able to run them.
#[rstest]
#[case("gemv:n=4096,k=4096,format=q4_0")]
#[case("gemm:m=1024,n=1024,k=1024")]
#[case("gemm:m=16,n=4096,k=4096")]
#[case("add:n=4194304")]
#[case("softmax:rows=4096,cols=1024")]
#[case("spmm:m=1024,n=1024,k=1024,sparsity=0.9")]
#[case("attention:heads=8,q_len=512,head_dim=64,format=f16")]
#[case("conv2d:c_in=64,h=56,w=56,c_out=64,kernel=3,pad=1")]
fn a_cpu_profile_predicts_usual_shapes_near_their_bound(#[case] text: &str) {
    let profile = Profile::load(stored("profile-cpu.yaml")).unwrap();
    let estimate = profile.estimate(&workload(text), None).unwrap();
    let share = estimate.bound() / estimate.predicted().expect("no stored variant runs it");
    assert!((0.1..1.1).contains(&share), "{share} of the roof");
}

#[test]
fn a_gpu_profile_has_its_device_and_roofs() {
    let profile = Profile::load(stored("profile-gpu.yaml")).unwrap();
    assert_eq!((profile.device_id(), profile.thread_counts().count()), ("cuda:0", 0));
    let gemm = workload("gemm:m=2000,n=2000,k=2000,format=f16");
    let estimate = profile.estimate(&gemm, None).unwrap();
    assert_eq!(estimate.unit(), Unit::TensorF16);
    assert_relative_eq!(estimate.bound().get(), 16e9 / 16e12);
}

#[test]
fn a_fitted_profile_has_its_datasheet() {
    let profile = Profile::load(stored("profile-fitted.yaml")).unwrap();
    assert_eq!(profile.datasheet(), Some(&Spec::load(stored("spec.yaml")).unwrap()));
    assert_eq!(predicted_s(&profile, "add:n=1000000"), None);
}

#[rstest]
#[case("profile-cpu.yaml")]
#[case("profile-gpu.yaml")]
fn an_old_profile_keeps_every_kernel_and_survives_being_saved(#[case] name: &str) {
    let (profile, folder) = (Profile::load(stored(name)).unwrap(), TempDir::new().unwrap());
    let path = folder.path().join("p.yaml");
    profile.save(&path).unwrap();
    let kernels = |text: String| text.matches("seconds_per:").count();
    assert_eq!(kernels(fs::read_to_string(&path).unwrap()), kernels(text_of(name)));
    assert_eq!(Profile::load(path).unwrap(), profile);
}

#[rstest]
#[case("profile-cpu.yaml", "softmax:rows=4096,cols=64", "softmax in f32")]
#[case(
    "profile-depthwise.yaml",
    "conv2d:c_in=96,h=112,w=112,c_out=96,kernel=3,stride=2,pad=1,groups=96",
    "conv2d in f32"
)]
fn a_kernel_whose_terms_have_changed_is_named_for_calibration(
    #[case] name: &str,
    #[case] text: &str,
    #[case] family: &str,
) {
    let estimate = Profile::load(stored(name)).unwrap().estimate(&workload(text), None).unwrap();
    assert!(estimate.predicted().is_some());
    let warnings = Vec::from_iter(estimate.warnings()).join("\n");
    assert!(warnings.contains(family) && warnings.contains("rooftest calibrate"), "{warnings}");
}

/// A name, a key and a kind of schedule that no version has had, all in the variants of softmax.
#[rstest]
#[case("path: split_rows", "path: other_rows")]
#[case("path: split_rows", "path: split_rows\n        new_key: 1")]
#[case("kernel: rows", "kernel: lines")]
fn a_kernel_that_cannot_be_read_is_refused_and_not_dropped(#[case] now: &str, #[case] other: &str) {
    let refusal =
        |text: &str| open("p.yaml", text, |path| Profile::load(path)).unwrap_err().to_string();
    let changed = text_of("profile-cpu.yaml").replace(now, other);
    let message = refusal(&changed);
    assert!(message.contains("kernels[") && !message.contains("line 1:"), "{message}");
    assert!(refusal(&format!("schedule_revision: 99\n{changed}")).contains("a newer rooftest"));
}

#[test]
fn a_run_has_its_cases() {
    let run = Run::load(stored("run.json")).unwrap();
    assert_eq!((run.device_id(), run.outcome()), ("cpu", Outcome::Passed));
    let [f16, q4_0] = run.cases() else { panic!("{run}") };
    assert_eq!((f16.name(), f16.verdict()), ("cpu::f16::gemv::4096x4096::t1", Verdict::Pass));
    assert_eq!(f16.measured().unwrap().get(), 0.0013593255);
    assert_eq!(q4_0.workload(), Some(&workload("gemv:n=4096,k=4096,format=q4_0")));
    assert_eq!(q4_0.roof_fraction(), Some(0.8421974462030339));
    assert_eq!(run.profile().unwrap().device_name(), "AMD EPYC");
}

#[test]
fn a_run_has_its_step_and_its_drift() {
    let run = Run::load(stored("run-with-baseline.json")).unwrap();
    let verdicts = Vec::from_iter(run.cases().iter().map(|case| case.verdict()));
    assert_eq!(verdicts, [Verdict::Pass, Verdict::Pass, Verdict::Skipped]);
    assert_eq!((run.outcome(), run.cases()[2].workload()), (Outcome::NoVerdict, None));
    let json = serde_json::to_value(&run).unwrap();
    assert_eq!(json["cases"][1]["baseline_roof_fraction"], 0.89);
    assert_eq!(json["cases"][2]["time_budget_s"], 0.5);
    assert_eq!(json["roof_drifts"][1]["baseline_per_s"], 12.3e9);
}

#[test]
fn a_runs_kernel_whose_terms_have_changed_is_fitted_anew() {
    let changed = text_of("run.json").replace("\"outputs\"", "\"other_term\"");
    let run = open("run.json", &changed, |path| Run::load(path)).unwrap();
    assert_eq!(run.cases(), Run::load(stored("run.json")).unwrap().cases());
    let time_s = predicted_s(&run.profile().unwrap(), "gemv:n=4096,k=4096,format=f16").unwrap();
    // What the run measured for that case.
    assert!((time_s / 0.0013593255 - 1.0).abs() < 0.05, "{time_s}");
}

#[test]
fn a_baseline_is_what_its_run_was_accepted_as() {
    let mut accepted = Baseline::new();
    accepted.accept(&[Run::load(stored("run.json")).unwrap()]).unwrap();
    assert_eq!(Baseline::load(stored("baseline.yaml")).unwrap(), accepted);
    assert_ne!(accepted, Baseline::new());
}

/// Baselines are keyed by these names, so they are a stored format too.
#[test]
fn a_suite_has_its_cases_under_the_same_names() {
    let suite = Suite::load(stored("suite.yaml")).unwrap();
    let cases = Gate::new(Device::Cpu).threads(1).cases(&suite).unwrap();
    assert_eq!(
        Vec::from_iter(cases.iter().map(Case::name)),
        [
            "cpu::f16::gemv::2048x2048::t1",
            "cpu::int4::gemv::2048x2048::t1",
            "cpu::f16::stored-net::prefill_context16_batch2_planc1d7::t1"
        ]
    );
    let step = cases[2].step().unwrap();
    assert_eq!((step.phase(), step.logits()), (Phase::Prefill, Logits::All));
    assert!(step.workloads().any(|one| *one == workload("gemm:m=32,n=512,k=512,format=q4_0")));
}

#[test]
fn a_spec_has_its_figures_in_each_mode() {
    let spec = Spec::load(stored("spec.yaml")).unwrap();
    assert_eq!((spec.name(), spec.description()), ("stored-board", "An invented board"));
    assert_eq!((spec.mode(), spec.memory().unwrap().get()), (Some("full"), 8 << 30));
    assert_eq!(Vec::from_iter(spec.unconfirmed()), ["tensor_f16"]);
    assert_relative_eq!(spec.bandwidth().get(), 102.4e9);
    assert_relative_eq!(spec.peaks()[&Unit::TensorF16].get(), 2048.0 * 8.0 * 1e9);
    // Half the multiprocessors at half the clock, and 1600 MHz twice on 16 bytes.
    let slow = spec.with_mode("7W").unwrap();
    assert_relative_eq!(slow.peaks()[&Unit::FmaF32].get(), 2.048e12 / 4.0);
    assert_relative_eq!(slow.bandwidth().get(), 51.2e9);
}

#[test]
fn a_plan_has_its_layers() {
    let plan = Plan::load(stored("plan.yaml")).unwrap();
    assert_eq!((plan.threshold(), plan.layers().count()), (Some(0.01), 4));
    assert_eq!(plan.scheme("block.2.proj.weight"), Some(Format::Q4_0.into()));
    assert_eq!(plan.scheme("embed.weight"), Some(Format::Q8_0.into()));
}

#[test]
fn a_list_of_layers_has_its_counts() {
    let network = Network::load(stored("network.yaml")).unwrap();
    let setting = Setting::new().phase(Phase::Prefill).context(16).logits(Logits::All);
    let step = network.step(&setting).unwrap();
    assert_eq!((network.name(), step.format()), ("stored-net", Some(Format::F16)));
    // The table, the filters with their batch norm, and two blocks. The head is tied.
    assert_eq!(step.params(), 1000 * 512 + 8 * (27 + 2) + 2 * (512 * 512 + 512));
    let kinds = [OperatorKind::Linear, OperatorKind::Head, OperatorKind::Conv];
    assert_eq!(
        kinds.map(|kind| step.flops_of(kind).get()),
        [2 * 2 * 16 * (512 * 512 + 16 * 64), 2 * 16 * 1000 * 512, 2 * 16 * 16 * 8 * 27]
    );
}

/// Its schedule has the present keys, and only its cost terms have changed: their names, or their roles alone.
#[rstest]
fn a_kernel_with_other_cost_terms_is_predicted_from_its_times(
    #[values("profile-pool.yaml", "profile-two-threads.yaml", "profile-depthwise.yaml")] name: &str,
) {
    let profile = Profile::load(stored(name)).unwrap();
    let errors = shapes_of(name)
        .into_iter()
        .map(|(text, measured_s)| (predicted_s(&profile, &text).unwrap() / measured_s - 1.0).abs());
    let errors = Vec::from_iter(errors);
    let near = errors.iter().filter(|error| **error < 0.15).count();
    assert!(errors.len() > 30 && near * 10 >= errors.len() * 9, "{errors:?}");
}

/// The records' Rust types may change, but not what they write.
#[test]
fn the_present_forms_are_written_as_they_were_read() {
    for name in ["run-questions.json", "run-runtime.json"] {
        let written: serde_json::Value = serde_json::from_str(&text_of(name)).unwrap();
        assert_eq!(serde_json::to_value(Run::load(stored(name)).unwrap()).unwrap(), written);
    }
    let folder = TempDir::new().unwrap();
    let (profile, baseline) = (folder.path().join("p.yaml"), folder.path().join("b.yaml"));
    Profile::load(stored("profile-revision-3.yaml")).unwrap().save(&profile).unwrap();
    let present = text_of("profile-revision-3.yaml").replace("revision: 3", "revision: 5");
    assert_eq!(fs::read_to_string(profile).unwrap(), present);
    for name in ["baseline-spread.yaml", "baseline-runtime.yaml"] {
        Baseline::load(stored(name)).unwrap().save(&baseline).unwrap();
        assert_eq!(fs::read_to_string(&baseline).unwrap(), text_of(name));
    }
}
