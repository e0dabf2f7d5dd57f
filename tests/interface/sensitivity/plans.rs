//! The choice of a scheme, what it saves, and the plan's file.

use approx::assert_relative_eq;
use rooftest::{Format, Plan, Spec};
use rstest::rstest;

use super::*;
use crate::assert_snapshot;

fn recommended(weights: &[Tensor], set: impl FnOnce(Analysis) -> Analysis) -> Vec<String> {
    let plan = try_analyse(weights, &[], set).unwrap().plan();
    plan.layers().map(|(_, scheme)| scheme.to_string()).collect()
}

#[test]
fn masks_and_counters_are_kept_and_counted() {
    let found = analyse(&[
        random("attn.bias", &[1, 1, 4, 4]).map(|_, _| f32::NEG_INFINITY),
        random("bn1.num_batches_tracked", &[]).stored_as(Dtype::I64),
        random("conv1.weight", &[64, 3, 7, 7]),
    ]);
    assert_eq!(found.plan().layers().collect::<Vec<_>>(), [("conv1.weight", scheme("q8_0"))]);
    // A row of 147 takes five blocks of 34 bytes.
    assert_eq!(found.planned_bytes().get(), 16 * 4 + 8 + 64 * 5 * 34);
    assert_eq!(found.saved_bytes().get(), 64 * 147 * 4 - 64 * 5 * 34);
}

// On bell-shaped weights, the output errors are about 0.013 in mxfp4, 0.0074 in q4_0, 0.00003 in
// q8_0 and 0.00007 in minmax8.
#[rstest]
#[case(0.1, "mxfp4")]
#[case(0.01, "q4_0")]
#[case(0.001, "q8_0")]
#[case(0.00001, "f32")]
fn a_layer_gets_the_fewest_bits_under_the_threshold(#[case] threshold: f64, #[case] name: &str) {
    assert_eq!(recommended(&[random("0.mlp.w", &[64, 64])], |a| a.threshold(threshold)), [name]);
}

#[test]
fn padding_counts_and_no_layer_grows() {
    // A row of 9 takes 18 bytes in f16, as many in q4_0 and 34 in q8_0.
    let depthwise = random("b.weight", &[64, 1, 3, 3]).stored_as(Dtype::F16);
    assert_eq!(
        recommended(&[random("a.weight", &[4, 3, 7, 7]), depthwise], |a| a),
        ["q8_0", "f16"]
    );
}

#[rstest]
#[case("wte.weight", &[64, 64])]
#[case("position_embeddings.weight", &[64, 64])]
#[case("lm_head.weight", &[64, 64])]
#[case("conv1.weight", &[64, 3, 8, 8])]
fn fragile_layers_keep_8_bits(#[case] name: &str, #[case] shape: &[usize]) {
    let weights = [random(name, shape)];
    assert_eq!(recommended(&weights, |a| a.threshold(1.0)), ["q8_0"]);
    assert_eq!(recommended(&weights, |a| a.threshold(1.0).schemes([Format::Q4_0])), ["f32"]);
    assert_eq!(recommended(&weights, Analysis::without_safeguards), ["q4_0"]);
}

#[rstest]
#[case("wte.weight", 64, "q8_0,q4_0,int8,fp8_e5m2,mxfp6_e2m3,f16", "q8_0")]
#[case("wte.weight", 64, "fp8_e5m2,fp8_e4m3,int8", "int8")]
#[case::padding_makes_f16_smaller("wte.weight", 9, "q8_0,f16", "f16")]
#[case::padding_outgrows_the_layer("wte.weight", 8, "q8_0,int8", "int8")]
#[case::not_protected("0.mlp.up.weight", 64, "q8_0,int8,fp8_e5m2", "fp8_e5m2")]
fn a_protected_layer_gets_the_least_error_of_its_width(
    #[case] name: &str,
    #[case] cols: usize,
    #[case] schemes: &str,
    #[case] expected: &str,
) {
    let schemes = schemes.split(',').map(scheme);
    assert_eq!(recommended(&[random(name, &[64, cols])], |a| a.schemes(schemes)), [expected]);
}

#[test]
fn min_max_is_recommended_only_without_the_safeguards() {
    let weights = [random("w", &[64, 64])];
    assert_eq!(recommended(&weights, |a| a.threshold(0.001).without_safeguards()), ["minmax8"]);
    let alone = try_analyse(&weights, &[], |a| a.schemes([scheme("minmax8")])).unwrap();
    assert_eq!(alone.layers()[0].recommended(), scheme("f32"));
    assert!(alone.warnings().any(|warning| warning.contains("no scheme has an exact zero")));
}

#[test]
fn a_head_that_is_not_recognised_can_be_protected() {
    let weights = [random("net.0.weight", &[64, 64]), random("net.2.weight", &[64, 64])];
    let warns = |found: Sensitivity| found.warnings().any(|one| one.contains("no output head"));
    assert!(warns(analyse(&weights)));
    assert!(warns(try_analyse(&weights, &[], |a| a.protect("net.0")).unwrap()));
    assert_eq!(recommended(&weights, |a| a.protect("net.2")), ["q4_0", "q8_0"]);
    assert_refused(try_analyse(&weights, &[], |a| a.protect("nett")), "did you mean `net`?");
}

#[rstest]
fn a_threshold_is_a_share(#[values(0.0, -0.01, 5.0, f64::NAN)] threshold: f64) {
    assert_refused(try_analyse(&decoder(), &[], |a| a.threshold(threshold)), "such as 0.01");
}

#[rstest]
#[case::tied("wte.weight", 2.0)]
#[case::looked_up("embeddings.word_embeddings.weight", 1.0)]
fn a_step_reads_a_tied_embedding_whole(#[case] table: &str, #[case] products: f64) {
    let t4 = Spec::named("t4").unwrap();
    let weights = [random(table, &[256, 64]), random("a", &[256, 64]), random("b", &[256, 64])];
    let found = try_analyse(&weights, &[], |a| a.threshold(0.001)).unwrap();
    assert_eq!(found.saved_time(), None);
    let saved = found.with_times("t4", |one| Ok(t4.estimate(one))).unwrap().saved_time().unwrap();
    // Weights, input and output in f32, less weights in q8_0 with input and output in f16.
    let bytes = (256 * 64 + 64 + 256) * 4 - (256 * 2 * 34 + (64 + 256) * 2);
    let expected = (1.0 + products) * f64::from(bytes) / t4.bandwidth().get();
    assert_relative_eq!(saved.get(), expected, max_relative = 1e-9);
}

#[rstest]
fn no_speed_up_is_claimed_where_the_work_is_unknown(
    #[values(("conv.weight", &[8, 32, 3, 3][..]), ("experts.0.weight", &[8, 32][..]))] layer: (
        &str,
        &[usize],
    ),
) {
    let t4 = Spec::named("t4").unwrap();
    let found = analyse(&[random(layer.0, layer.1)]).with_times("t4", |one| Ok(t4.estimate(one)));
    let text = found.unwrap().to_string();
    assert!(text.contains("(saving ") && !text.contains("x)."), "{text}");
    assert!(text.contains("a convolution counts at one pixel and each expert once"), "{text}");
}

#[test]
fn an_encoder_is_no_part_of_a_decoders_token() {
    let t4 = Spec::named("t4").unwrap();
    let found =
        analyse(&["encoder.0.weight", "decoder.0.weight"].map(|name| random(name, &[8, 32])));
    let text = found.with_times("t4", |one| Ok(t4.estimate(one))).unwrap().to_string();
    assert!(text.contains("the encoder counts") && !text.contains("One token"), "{text}");
}

#[test]
fn a_plan_is_a_snapshot_and_a_file() {
    let (plan, folder) = (analyse(&decoder()).plan(), TempDir::new().unwrap());
    assert_snapshot("plan", &plan.to_string());
    let path = folder.path().join("plan.yaml");
    plan.save(&path).unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), plan.to_string());
    assert_eq!(Plan::load(&path), Ok(plan));
}

#[test]
fn names_that_yaml_would_misread_come_back() {
    let odd = ["007", "1e3", "null", "true", "a: b", "# c", "*d", "é", "<<", "w", "W", " w", ""];
    let names = odd.map(String::from).into_iter().chain(["long".repeat(400)]);
    let plan = analyse(&Vec::from_iter(names.map(|name| random(&name, &[2, 2])))).plan();
    assert_eq!(plan.to_string().parse(), Ok(plan));
}

#[rstest]
#[case::changed("a,\u{a0}b".into(), "would change")]
#[case::unreadable(format!("a{}", "[".repeat(65)), "nesting is over the limit")]
#[case::large("a".repeat(8 << 20), "over the limit of 8 MiB")]
fn a_plan_that_would_not_load_is_not_saved(#[case] name: String, #[case] cause: &str) {
    let folder = TempDir::new().unwrap();
    let path = write(&folder, "plan.yaml", "old");
    assert_refused(analyse(&[random(&name, &[2, 2])]).plan().save(&path), cause);
    assert_eq!(fs::read_to_string(path).unwrap(), "old");
}

#[rstest]
#[case(
    "schema: 1\nlayers:\n  w: q4_O",
    "line 3: layers.w: unknown format `q4_O`; did you mean `q4_0`?"
)]
#[case("schema: 1\nlayer: {w: f16}", "did you mean `layers`?")]
#[case("schema: 1\nlayers: {w: f16, w: f32}", "duplicate entry")]
#[case("schema: 1\nlayers: {1: f16, '1': f32}", "layers.1: is given twice")]
#[case("schema: 1\nlayers: [w]", "expected keys with values, found a list")]
#[case("schema: 1\nlayers: {}", "`layers` is empty")]
#[case("schema: 1\nthreshold: 5\nlayers: {w: f16}", "`threshold` is 5")]
#[case("layers: {w: f16}", "`schema` is missing")]
#[case("schema: 2\nlayers: {w: f16}", "use a newer rooftest")]
fn a_bad_plan_is_refused(#[case] text: &str, #[case] cause: &str) {
    assert_refused(text.parse::<Plan>(), cause);
}
