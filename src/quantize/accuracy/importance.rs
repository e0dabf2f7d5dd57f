//! An importance matrix: the mean square of each input of each matrix, in llama.cpp's GGUF file.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use crate::error::{Error, Result};
use crate::file::FileKind;
use crate::format::{Format, Scheme, WeightedEncoder};
use crate::gguf::{self, Entry, Gguf, Tensor};
use crate::network::blueprint::{Blueprint, Slot};

const SUMS: &str = ".in_sum2";
const COUNTS: &str = ".counts";

/// By the matrices of a blueprint. One that is only looked up has none.
#[derive(Debug, Clone)]
pub(crate) struct Importance(pub Vec<Option<Vec<f32>>>);

impl Importance {
    pub fn of(&self, matrix: usize) -> Option<&[f32]> {
        self.0[matrix].as_deref()
    }

    /// Refuses a matrix that none of these schemes can use, and warns of those that go without it.
    pub fn check_use(schemes: impl IntoIterator<Item = Scheme>) -> Result<Option<String>> {
        const USERS: &str = "only ggml's types of under 8 bits use one";
        let uses = |scheme: &Scheme| {
            scheme.format().is_some_and(|own| WeightedEncoder::new(own, Some(&[])).is_some())
        };
        let names = |schemes: &[Scheme]| {
            Vec::from_iter(BTreeSet::from_iter(schemes.iter().map(Scheme::to_string))).join(", ")
        };
        let (users, mut others): (Vec<_>, Vec<_>) = schemes.into_iter().partition(uses);
        if users.is_empty() {
            return Err(Error::input(format!(
                "an importance matrix does nothing for {}; {USERS}",
                names(&others)
            )));
        }
        // Nearly every mix has some of these, and llama-quantize writes them without it too.
        let usual = [Format::Q8_0, Format::F16, Format::Bf16, Format::F32].map(Scheme::from);
        others.retain(|scheme| !usual.contains(scheme));
        Ok((!others.is_empty())
            .then(|| format!("the importance matrix does nothing for {}; {USERS}", names(&others))))
    }

    pub fn load(path: &Path, blueprint: &Blueprint) -> Result<Self> {
        let older = "an importance matrix is read as GGUF, and `llama-imatrix --in-file OLD -o NEW.gguf` converts an older one";
        let file = Gguf::open(path).map_err(|error| error.and(older))?;
        Self::in_file(&file, blueprint).map_err(|error| error.context(path.display()))
    }

    /// `windows` are the number and the length of those that it was recorded on.
    pub fn save(
        &self,
        path: &Path,
        blueprint: &Blueprint,
        [count, length]: [usize; 2],
    ) -> Result<()> {
        let keys = [
            ("general.type", Entry::Text("imatrix")),
            ("imatrix.datasets", Entry::Texts(&["rooftest plan"])),
            ("imatrix.chunk_count", Entry::Size(count as u32)),
            ("imatrix.chunk_size", Entry::Size(length as u32)),
        ];
        // As sums, so that llama-imatrix can merge it with others. A power of two changes no mean.
        let tokens = (1 << (count * length).ilog2()) as f32;
        let mut tensors = Vec::new();
        for (slot, means) in blueprint.tensors.matrices.iter().zip(&self.0) {
            let Some(means) = means else { continue };
            tensors.push((
                format!("{}{SUMS}", slot.gguf_name),
                means.iter().map(|mean| mean * tokens).collect(),
            ));
            tensors.push((format!("{}{COUNTS}", slot.gguf_name), vec![tokens]));
        }
        let keys = keys.map(|(key, value)| (key.to_owned(), value));
        FileKind::ImportanceMatrix.write_bytes(path, &gguf::of_vectors(&keys, &tensors))
    }

    fn in_file(file: &Gguf, blueprint: &Blueprint) -> Result<Self> {
        let slots = &blueprint.tensors.matrices;
        let mut entries =
            file.tensors.iter().filter_map(|one| one.name.strip_suffix(SUMS)).peekable();
        if entries.peek().is_none() {
            return Err(Error::input("is no importance matrix"));
        }
        // llama-imatrix can record a tied head under its own name, which llama-quantize passes over.
        let is_known = |name: &&str| {
            *name == "output.weight" || slots.iter().any(|slot| slot.gguf_name == *name)
        };
        if let Some(name) = entries.find(|name| !is_known(name)) {
            return Err(Error::input(format!(
                "has `{name}`, which the model lacks; it is another model's"
            )));
        }
        let of_slot = |slot: &Slot| {
            let (name, cols) = (&slot.gguf_name, slot.shape[1]);
            let find = |suffix| {
                file.tensors.iter().find(|one| one.name.strip_suffix(suffix) == Some(name))
            };
            let Some(sums) = find(SUMS) else { return Ok(None) };
            let counts =
                find(COUNTS).ok_or_else(|| Error::input(format!("lacks `{name}{COUNTS}`")))?;
            let count = floats(counts, 1)?[0];
            let mean = |sum: f32| if count > 0.0 { sum / count } else { 1.0 };
            Ok(Some(floats(sums, cols)?.into_iter().map(mean).collect()))
        };
        slots.iter().map(of_slot).collect::<Result<_>>().map(Self)
    }
}

fn floats(tensor: &Tensor, count: usize) -> Result<Vec<f32>> {
    let fault = |cause: String| Error::input(format!("`{}` {cause}", tensor.name));
    if tensor.kind.name != "f32" || tensor.elements() != count as u64 {
        let (found, kind) = (tensor.elements(), tensor.kind.name);
        return Err(fault(format!(
            "has {found} values in {kind}, and this model calls for {count} in f32"
        )));
    }
    let (mut bytes, start) = (vec![0; 4 * count], SeekFrom::Start(tensor.start_byte));
    (File::open(&tensor.file)
        .and_then(|mut file| file.seek(start).and_then(|_| file.read_exact(&mut bytes))))
    .map_err(|error| fault(format!("cannot be read: {error}")))?;
    let values = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes));
    match values.iter().find(|value| !(0.0..=f32::MAX).contains(*value)) {
        Some(value) => Err(fault(format!("has {value}, which is no sum of squares"))),
        None => Ok(values),
    }
}
