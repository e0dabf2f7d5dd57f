//! A model's own tokenizer: its `tokenizer.json`, or one that is put together from a GGUF file's lists.

use std::collections::HashMap;
use std::path::Path;

use serde_json::{Value as Json, json};

use super::Checkpoint;
use crate::error::{Error, Result};
use crate::file;
use crate::gguf::Gguf;

/// Some four times that of the largest vocabulary.
const MOST_FILE_BYTES: u64 = 128 << 20;
const REMEDY: &str = "name the model's tokenizer.json with `--tokenizer`";
/// llama.cpp's numbers for kinds of token.
const NORMAL: f64 = 1.0;
const USER_DEFINED: f64 = 4.0;

pub(in crate::quantize) struct Tokenizer {
    inner: tokenizers::Tokenizer,
    /// The token that it puts before every text, if there is one.
    pub start_token: Option<u32>,
    vocabulary: usize,
}

impl Tokenizer {
    /// `file` takes the place of the model's own.
    pub fn of(model: &Checkpoint, file: Option<&Path>) -> Result<Self> {
        let vocabulary = model.blueprint.vocabulary;
        match (file, &model.gguf) {
            (None, Some(gguf)) => Self::in_gguf(gguf, vocabulary)
                .map_err(|error| error.and(REMEDY).context(gguf.files[0].display())),
            _ => Self::in_folder(&model.folder, file, vocabulary),
        }
    }

    /// The same, of a checkpoint with so many tokens.
    pub fn in_folder(folder: &Path, file: Option<&Path>, vocabulary: usize) -> Result<Self> {
        match file {
            Some(path) => Self::in_file(path, vocabulary),
            None => Self::in_file(&folder.join("tokenizer.json"), vocabulary)
                .map_err(|error| error.and(REMEDY)),
        }
    }

    fn in_file(path: &Path, vocabulary: usize) -> Result<Self> {
        let text = file::read_text_within(path, MOST_FILE_BYTES)?;
        let mut own =
            Self::parse(&text, vocabulary).map_err(|error| error.context(path.display()))?;
        let marked = own
            .inner
            .encode("a", true)
            .map_err(|error| Error::input(error).context(path.display()))?;
        let is_marked = marked.get_special_tokens_mask().first() == Some(&1);
        own.start_token = is_marked.then(|| own.checked(marked.get_ids()[0])).transpose()?;
        Ok(own)
    }

    fn parse(json: &str, vocabulary: usize) -> Result<Self> {
        let invalid = |error| Error::input(format!("is no tokenizer that can be read: {error}"));
        let mut inner: tokenizers::Tokenizer = json.parse().map_err(invalid)?;
        inner.with_padding(None).with_truncation(None).map_err(invalid)?;
        // A text that speaks of a special token does not hold one.
        inner.set_encode_special_tokens(true);
        Ok(Self { inner, start_token: None, vocabulary })
    }

    fn in_gguf(file: &Gguf, vocabulary: usize) -> Result<Self> {
        let kind = file.text("tokenizer.ggml.model").unwrap_or("none");
        if !["gpt2", "llama"].contains(&kind) {
            return Err(Error::input(format!("its tokenizer is `{kind}`, which is not read")));
        }
        let is_on = |key: &str| file.number(&format!("tokenizer.ggml.{key}")).map(|own| own != 0.0);
        let tokens = file.texts("tokenizer.ggml.tokens")?;
        let kinds = file.numbers("tokenizer.ggml.token_type")?;
        let (mut json, usually_starts) = match kind {
            "gpt2" => byte_level(file)?,
            _ => {
                let scores = file.numbers("tokenizer.ggml.scores")?;
                (
                    sentence_piece(
                        &tokens,
                        &kinds,
                        &scores,
                        is_on("add_space_prefix").unwrap_or(true),
                    ),
                    true,
                )
            }
        };
        json["model"]["type"] = "BPE".into();
        json["model"]["vocab"] = Json::from_iter(tokens.iter().cloned().zip(0u32..));
        let added =
            tokens.iter().zip(&kinds).zip(0u32..).filter(|((_, kind), _)| **kind == USER_DEFINED);
        json["added_tokens"] = Json::from_iter(added.map(|((token, _), id)| {
            json!({
                "id": id, "content": token, "special": false, "normalized": false,
                "single_word": false, "lstrip": false, "rstrip": false,
            })
        }));
        let mut own = Self::parse(&json.to_string(), vocabulary)?;
        let start = file
            .number("tokenizer.ggml.bos_token_id")
            .filter(|_| is_on("add_bos_token").unwrap_or(usually_starts));
        own.start_token = start.map(|token| own.checked(token as u32)).transpose()?;
        Ok(own)
    }

    /// Without the start token.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        self.tokens(text, false)
    }

    /// With the special tokens that stand around a text, such as BERT's `[CLS]` and `[SEP]`.
    pub fn encode_marked(&self, text: &str) -> Result<Vec<u32>> {
        self.tokens(text, true)
    }

    fn tokens(&self, text: &str, is_marked: bool) -> Result<Vec<u32>> {
        let encoded = self.inner.encode_fast(text, is_marked);
        let encoded =
            encoded.map_err(|error| Error::input(format!("the tokenizer fails: {error}")))?;
        encoded.get_ids().iter().map(|token| self.checked(*token)).collect()
    }

    fn checked(&self, token: u32) -> Result<u32> {
        if token as usize >= self.vocabulary {
            return Err(Error::input(format!(
                "the tokenizer gives token {token}, and the model has {}; it may be another model's",
                self.vocabulary
            )));
        }
        Ok(token)
    }
}

/// GPT-2's kind of BPE, without its vocabulary, and whether llama.cpp starts a text with a token by default.
fn byte_level(file: &Gguf) -> Result<(Json, bool)> {
    let bytes = |splits_words: bool| json!({ "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": splits_words });
    let words = |digits: &str| {
        let pattern = format!(
            r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|\p{{N}}{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
        );
        json!({ "type": "Split", "pattern": { "Regex": pattern }, "behavior": "Isolated", "invert": false })
    };
    let name = file.text("tokenizer.ggml.pre").unwrap_or("default");
    let is_llama3 = ["llama3", "llama-v3", "llama-bpe"].contains(&name);
    let splits = match name {
        "gpt-2" | "olmo" => json!([bytes(true)]),
        "smollm" | "refact" | "starcoder" => {
            json!([{ "type": "Digits", "individual_digits": true }, bytes(true)])
        }
        "qwen2" | "deepseek-r1-qwen" => json!([words(""), bytes(false)]),
        _ if is_llama3 || ["dbrx", "smaug-bpe"].contains(&name) => {
            json!([words("{1,3}"), bytes(false)])
        }
        _ => {
            return Err(Error::input(format!(
                "its tokenizer splits text as `{name}`, which is not known here"
            )));
        }
    };
    let merges = file.texts("tokenizer.ggml.merges")?;
    let json = json!({
        "pre_tokenizer": { "type": "Sequence", "pretokenizers": splits },
        "model": { "merges": merges, "ignore_merges": is_llama3 },
    });
    Ok((json, is_llama3))
}

/// SentencePiece's BPE, without its vocabulary. It joins the two pieces that make the token of the best score.
fn sentence_piece(tokens: &[String], kinds: &[f64], scores: &[f64], adds_space: bool) -> Json {
    let normal = || {
        tokens
            .iter()
            .zip(scores)
            .zip(kinds)
            .filter(|(_, kind)| **kind == NORMAL)
            .map(|(own, _)| own)
    };
    let known =
        HashMap::<&str, f64>::from_iter(normal().map(|(token, score)| (token.as_str(), *score)));
    let mut merges = Vec::new();
    for (token, score) in normal() {
        let cuts = token.char_indices().skip(1).map(|(at, _)| token.split_at(at));
        let cuts =
            cuts.filter(|(left, right)| known.contains_key(left) && known.contains_key(right));
        merges.extend(cuts.map(|cut| (*score, cut)));
    }
    merges.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut steps =
        Vec::from_iter(adds_space.then(|| json!({ "type": "Prepend", "prepend": "▁" })));
    steps.push(json!({ "type": "Replace", "pattern": { "String": " " }, "content": "▁" }));
    json!({
        "normalizer": { "type": "Sequence", "normalizers": steps },
        "model": { "merges": Vec::from_iter(merges.into_iter().map(|(_, cut)| cut)), "byte_fallback": true },
    })
}
