//! Encoders and classifiers, on the tiny models of `tests/oracles/encoders.py`.

use rooftest::EncoderModel;
use rstest::rstest;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;
use serde_json::json;

use super::*;

const TEXT: &str = "--text lines.txt";
const IMAGES: &str = "--images images.safetensors";
const ALL_IN_Q4_0: &str = "--schemes q4_0 --threshold 1 --no-safeguards";

#[derive(Deserialize)]
struct Case {
    name: String,
    is_text: bool,
    output: String,
    q4_0: Value,
    outputs: Vec<Vec<f32>>,
}

fn oracle(name: &str) -> PathBuf {
    fixture("../encoders").join(name)
}

fn cases() -> Vec<Case> {
    let lines = fs::read_to_string(oracle("outputs.jsonl")).unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// It has the model as `model/`, `lines.txt` and `images.safetensors`.
fn folder_of(model: &str) -> Folder {
    let folder = Folder(TempDir::new().unwrap());
    copy_folder(&oracle(model), &folder.path("model"));
    for name in ["model/tokenizer.json", "lines.txt", "images.safetensors"] {
        fs::copy(oracle(name.trim_start_matches("model/")), folder.path(name)).unwrap();
    }
    folder
}

fn file_of(name: &str, dtype: Dtype, shape: &[usize], bytes: &[u8]) -> Vec<u8> {
    safetensors::serialize([(name, TensorView::new(dtype, shape.into(), bytes).unwrap())], None)
        .unwrap()
}

fn images_of(shape: &[usize], pixel: f32) -> Vec<u8> {
    file_of("pixel_values", Dtype::F32, shape, &pixel.to_le_bytes().repeat(shape.iter().product()))
}

fn layer<'a>(found: &'a Value, name: &str) -> &'a Value {
    found["layers"].as_array().unwrap().iter().find(|layer| layer["name"] == name).unwrap()
}

#[track_caller]
fn assert_mentions(text: &Value, part: &str) {
    assert!(text.to_string().contains(part), "{text}");
}

#[track_caller]
fn assert_outputs(name: &str, found: &[Vec<f32>], wanted: &[Vec<f32>]) {
    assert_eq!((found.len(), found[0].len()), (wanted.len(), wanted[0].len()), "{name}");
    for (found, wanted) in found.concat().into_iter().zip(wanted.concat()) {
        assert!((found - wanted).abs() < 1e-4, "{name}: {found}, not {wanted}");
    }
}

#[test]
fn outputs_are_those_of_pytorch() {
    assert_eq!(cases().len(), 15);
    for Case { name, is_text, outputs, .. } in cases() {
        let folder = folder_of(&name);
        let model = EncoderModel::load(folder.path("model")).unwrap();
        let inputs = folder.path(if is_text { "lines.txt" } else { "images.safetensors" });
        assert_outputs(&name, &model.outputs(inputs).unwrap(), &outputs);
    }
}

#[test]
fn a_plan_has_the_figures_that_pytorch_gives_it() {
    for Case { name, is_text, output, q4_0, .. } in cases() {
        let inputs = if is_text { TEXT } else { IMAGES };
        let found = folder_of(&name).json(&format!("sensitivity model {inputs} {ALL_IN_Q4_0}"));
        let own = &found["similarity"];
        assert!(
            found["checked"] == true && found["threshold"] == 1.0 && found["accuracy"].is_null()
        );
        assert!(own["inputs"] == 12 && own["output"] == output, "{name}: {own}");
        assert_eq!(own["top1_agreement"], q4_0["top1_agreement"], "{name}");
        assert_near(&own["cosine_mean"], &q4_0["cosine_mean"], 1e-5);
        assert_near(&own["cosine_min"], &q4_0["cosine_min"], 1e-4);
        // With so few inputs, all of the head's are recorded.
        for head in found["layers"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|layer| layer["rows"] == 7 && layer["role"] == "head")
        {
            assert_near(&head["output_error"]["q4_0"], &q4_0["head_output_error"], 1e-3);
        }
    }
}

#[test]
fn inputs_of_several_batches_give_the_same_outputs() {
    let repeated = |name: &str, times| {
        let case = cases().into_iter().find(|case| case.name == name).unwrap();
        (folder_of(name), vec![case.outputs; times].concat())
    };
    let (folder, wanted) = repeated("bert-classifier", 13);
    let lines = fs::read_to_string(oracle("lines.txt")).unwrap().replace('\n', "\r\n \r\n");
    folder.write("lines.txt", format!("\u{feff}{}", lines.repeat(13).trim_end()));
    let model = EncoderModel::load(folder.path("model")).unwrap();
    assert_outputs("text", &model.outputs(folder.path("lines.txt")).unwrap(), &wanted);
    // The first plan agrees on half of the lines.
    let run = |least| {
        folder.json(&format!("sensitivity model {TEXT} {ALL_IN_Q4_0} --min-agreement {least}"))
    };
    let [met, found] = [0.5, 1.0].map(run);
    assert!(met["threshold"] == 1.0 && met["similarity"]["top1_agreement"] == 0.5);
    assert!(found["similarity"]["inputs"] == 156 && found["similarity"]["top1_agreement"] == 1.0);

    let (folder, wanted) = repeated("vit", 72);
    let file = fs::read(oracle("images.safetensors")).unwrap();
    let pixels =
        SafeTensors::deserialize(&file).unwrap().tensor("pixel_values").unwrap().data().repeat(72);
    folder.write(
        "many.safetensors",
        file_of("pixel_values", Dtype::BF16, &[864, 3, 18, 13], &pixels),
    );
    let model = EncoderModel::load(folder.path("model")).unwrap();
    assert_outputs("images", &model.outputs(folder.path("many.safetensors")).unwrap(), &wanted);
}

#[test]
fn an_encoders_plan_is_tightened_to_a_cosine_unless_a_threshold_is_given() {
    let folder = folder_of("bert");
    let run =
        |flags: &str| folder.json(&format!("sensitivity model {TEXT} --schemes q4_0,q8_0{flags}"));
    let cosine = |found: &Value| number(&found["similarity"]["cosine_mean"]);
    let [explicit, default, tight] = [" --threshold 0.01", "", " --min-cosine 0.9999"].map(run);
    assert!(explicit["threshold"] == 0.01 && explicit["min_cosine"].is_null());
    assert!(default["min_cosine"] == 0.99 && cosine(&default) >= 0.99 && cosine(&explicit) < 0.99);
    assert!(cosine(&tight) >= 0.9999 && number(&tight["threshold"]) < 0.01);
    assert!(number(&tight["plan"]["bytes"]) > number(&explicit["plan"]["bytes"]));
    assert_mentions(&default["caveat"], "(mean pooling)");
    assert_eq!(layer(&default, "encoder.layer.1.output.dense.weight")["inputs"], "recorded");
}

#[test]
fn a_classifiers_plan_is_tightened_to_an_agreement() {
    let folder = folder_of("resnet-basic");
    let run = |flags: &str| folder.json(&format!("sensitivity model {IMAGES} {flags}"));
    let [loose, tight] =
        ["", " --min-agreement 1"].map(|flag| run(&format!("{ALL_IN_Q4_0}{flag}")));
    assert!(
        number(&loose["similarity"]["top1_agreement"]) < 1.0 && loose["min_agreement"].is_null()
    );
    assert!(tight["similarity"]["top1_agreement"] == 1.0 && number(&tight["threshold"]) < 1.0);

    let default = run("--schemes q4_0,q8_0");
    assert!(default["min_agreement"] == 0.98 && default["similarity"]["top1_agreement"] == 1.0);
    assert!(default["layers"].as_array().unwrap().iter().all(|own| own["inputs"] == "recorded"));
    assert_mentions(&default["warnings"], "it takes 150 inputs");
}

#[test]
fn a_layer_that_the_check_does_not_run_keeps_8_bits() {
    let folder = folder_of("distilbert");
    let [default, explicit] = ["", " --threshold 0.01"]
        .map(|flag| folder.json(&format!("sensitivity model {TEXT}{flag}")));
    assert_eq!(layer(&default, "vocab_transform.weight")["protected"], true);
    assert_mentions(
        &default["warnings"],
        "does not run vocab_transform.weight, so the plan keeps 8 bits",
    );
    assert_mentions(&explicit["warnings"], "does not run vocab_transform.weight\"");
}

#[rstest]
#[case("bert", "--text FILE")]
#[case("vit", "--images FILE")]
fn without_inputs_the_plan_is_unchecked_and_names_the_flag(
    #[case] model: &str,
    #[case] flag: &str,
) {
    let found = folder_of(model).json("sensitivity model");
    assert!(found["checked"] == false && found["similarity"].is_null());
    assert_mentions(&found["caveat"], flag);
    assert_eq!(
        Vec::from_iter(found["plan"]["layers_by_scheme"].as_object().unwrap().keys()),
        ["q8_0"]
    );
}

#[rstest]
#[case("bert", json!({"position_embedding_type": "relative_key"}), "`position_embedding_type`")]
#[case("bert", json!({"is_decoder": true}), "`is_decoder`")]
#[case("bert", json!({"hidden_act": "mish"}), "`mish`")]
#[case("bert", json!({"pruned_heads": {"0": [1]}}), "pruned heads")]
#[case("bert", json!({"architectures": ["BertForTokenClassification"]}), "is not handled")]
#[case("bert", json!({"num_hidden_layers": 1}), "is no part of the network")]
#[case("bert", json!({"auto_map": {"AutoModel": "own.Model"}}), "`auto_map`")]
#[case("bert-classifier", json!({"architectures": ["BertModel"]}), "`classifier.bias` is no part")]
#[case("bert-classifier", json!({"id2label": {"0": "score"}}), "one score")]
#[case("bert-classifier", json!({"problem_type": "multi_label_classification"}), "no top class")]
#[case("xlm-roberta", json!({"pad_token_id": 53}), "leaves no position")]
#[case("vit", json!({"patch_size": [4, 9]}), "calls for 32x3x4x9")]
#[case("resnet", json!({"layer_type": "preactivation"}), "`preactivation`")]
#[case("resnet", json!({"depths": [2]}), "2 widths for 1 depths")]
#[case("resnet", json!({"depths": [1 << 24, 1]}), "over the limit")]
#[case("timm-resnet18", json!({"architecture": "resnet18d"}), "`resnet18d`")]
#[case("timm-resnet18", json!({"global_pool": "max"}), "`global_pool`")]
#[case("timm-resnet18", json!({"model_args": {"output_stride": 8}}), "`output_stride`")]
fn what_cannot_be_run_exactly_is_left_unchecked_or_refused(
    #[case] model: &str,
    #[case] keys: Value,
    #[case] cause: &str,
) {
    let folder = folder_of(model);
    folder.configure("model", keys);
    let found = folder.json("sensitivity model --schemes q8_0");
    assert_eq!(found["checked"], false);
    assert_mentions(&found["caveat"], cause);
    let inputs = if model.contains("bert") { TEXT } else { IMAGES };
    folder.assert_refused(&format!("sensitivity model {inputs}"), cause);
}

#[rstest]
#[case("1_Pooling/config.json", json!({"pooling_mode_max_tokens": true}), "max_tokens")]
#[case("1_Pooling/config.json", json!({"pooling_mode": ["mean", "cls"]}), "pools by")]
#[case("modules.json", json!([{"path": "2_Dense", "type": "models.Dense"}]), "`models.Dense`")]
#[case("modules.json", json!([{"path": "pool", "type": "models.Pooling"}]), "pool/config.json")]
#[case("sentence_bert_config.json", json!({"max_seq_length": 30}), "the model takes 30")]
fn the_files_of_sentence_transformers_count(
    #[case] name: &str,
    #[case] contents: Value,
    #[case] cause: &str,
) {
    let folder = folder_of("bert-first-token");
    folder.write(&format!("model/{name}"), contents.to_string());
    folder.assert_refused(&format!("sensitivity model {TEXT}"), cause);
}

#[rstest]
#[case("bert", " \n\n".into(), "has no text")]
#[case("bert", format!("a\n\n{}", "a ".repeat(51)), "line 3: has 53 tokens, and the model takes 52")]
#[case("xlm-roberta", "a ".repeat(51), "line 1: has 53 tokens, and the model takes 52")]
#[case("bert", "a".repeat(300 << 10), "line 1: is over the limit")]
#[case("bert", "a\nb\0".into(), "line 2: is not text")]
fn bad_text_is_refused(#[case] model: &str, #[case] text: String, #[case] cause: &str) {
    let folder = folder_of(model);
    folder.write("lines.txt", text);
    folder.assert_refused(&format!("sensitivity model {TEXT}"), cause);
}

#[rstest]
#[case("vit", images_of(&[1, 3, 13, 18], 1.0), "takes [images, 3, 18, 13]")]
#[case("resnet", images_of(&[1, 8, 8, 3], 1.0), "takes [images, 3, height, width]")]
#[case("resnet", images_of(&[3, 8, 8], 1.0), "has the shape [3, 8, 8]")]
#[case("resnet", images_of(&[0, 3, 8, 8], 1.0), "is empty")]
#[case("resnet", images_of(&[1, 3, 8, 8], f32::NAN), "has NaN at [0, 0, 0, 0]")]
#[case("resnet", images_of(&[1, 3, 8, 8], 0.0), "has only zeros")]
#[case("resnet", images_of(&[1, 3, 8, 8], f32::MAX), "computes a NaN or overflows")]
#[case("vit", images_of(&[1, 3, 18, 13], 1e25), "computes a NaN or overflows")]
#[case("resnet", file_of("pixel_values", Dtype::U8, &[1, 3, 1, 1], &[1; 3]), "is stored as U8")]
#[case("resnet", file_of("x", Dtype::F16, &[1], &[0; 2]), "no tensor `pixel_values`, only x")]
fn bad_images_are_refused(#[case] model: &str, #[case] file: Vec<u8>, #[case] cause: &str) {
    let folder = folder_of(model);
    folder.write("images.safetensors", file);
    folder.assert_refused(&format!("sensitivity model {IMAGES}"), cause);
}

#[test]
fn raw_pixels_get_a_warning() {
    let folder = folder_of("resnet");
    folder.write("images.safetensors", images_of(&[1, 3, 1, 1], 255.0));
    assert_mentions(
        &folder.json(&format!("sensitivity model {IMAGES}"))["warnings"],
        "reaches 255",
    );
}

#[rstest]
#[case("bert", IMAGES, "runs only on `--text FILE`")]
#[case("vit", TEXT, "runs only on `--images FILE`")]
#[case("vit", "--min-agreement 0.9", "runs only on `--images FILE`")]
#[case("../decoders/small", IMAGES, "is for an image model")]
#[case("../decoders/small", "--min-cosine 0.9", "give `--max-kl`")]
#[case("bert", "--text lines.txt --max-kl 0.1", "give `--min-cosine`")]
#[case("bert-classifier", "--text lines.txt --min-cosine 0.9", "give `--min-agreement`")]
#[case("bert", "--text lines.txt --tokens 100", "`--tokens` is for a decoder")]
#[case("bert", "--text lines.txt --tokenizer lines.txt", "is no tokenizer")]
#[case("bert", "--text lines.txt --min-cosine NaN", "above 0 and at most 1")]
#[case("vit", "--images images.safetensors --min-agreement 98", "above 0 and at most 1")]
#[case("vit", "--images images.safetensors -o images.safetensors", "images.safetensors")]
fn flags_that_do_not_suit_the_model_are_refused(
    #[case] model: &str,
    #[case] flags: &str,
    #[case] cause: &str,
) {
    folder_of(model).assert_refused(&format!("sensitivity model {flags}"), cause);
}
