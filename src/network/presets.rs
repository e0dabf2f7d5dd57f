//! The networks that are built into the binary.

macro_rules! embed {
    ($($file:literal)*) => {
        &[$(($file, include_str!(concat!("../../fixtures/networks/", $file))),)*]
    };
}

/// Each file's name and text.
const FILES: &[(&str, &str)] = embed! {
    "smollm2-135m.json"
    "tinyllama-1.1b.json"
    "llama-3-8b.json"
    "llama-3-70b.json"
    "mistral-7b.json"
    "mixtral-8x7b.json"
    "qwen2.5-0.5b.json"
    "qwen3-0.6b.json"
    "gemma-2-2b.json"
    "phi-3-mini.json"
    "gpt2.json"
    "bert-base.json"
    "vit-base.json"
    "resnet-18.yaml"
    "resnet-50.yaml"
    "mobilenet-v2.yaml"
};

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    FILES.iter().filter_map(|(file, _)| Some(file.rsplit_once('.')?.0))
}

/// In any letter case and with any separators, so that `ResNet18` is `resnet-18`.
pub(super) fn find(given: &str) -> Option<(&'static str, &'static str)> {
    let bare = |name: &str| name.to_lowercase().replace(['-', '_', ' '], "");
    names().position(|name| bare(name) == bare(given)).map(|index| FILES[index])
}
