//! The tensors that a network stores: their parameters, bytes, and schemes under a plan.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::gguf::Place;
use super::outline::Choices;
use super::storage::Storage;
use super::{product, sum, too_large};
use crate::error::{Error, Result, nearest};
use crate::format::{Format, Scheme, unwrapped};

/// How checkpoints of one architecture differ in their tensors' names.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct TensorNames {
    /// A checkpoint of a model with a head has this before the names of the body.
    pub prefix: &'static str,
    /// Matrices that checkpoints keep from pre-training, whichever head they have.
    pub spare: &'static [&'static str],
    /// The names that other checkpoints have for a matrix. Several matrices may share one.
    pub others: Option<fn(&str) -> Vec<String>>,
}

impl TensorNames {
    pub(super) fn bare(&self, name: &str) -> String {
        let name = unwrapped(name);
        // Lightning and most training scripts hold the model in a module of this name.
        let name = name.trim_start_matches("model.");
        name.strip_prefix(self.prefix).unwrap_or(name).to_owned()
    }
}

/// A matrix's name without wrappers or any architecture's prefix, and those of the tensors that hold
/// it in a GGUF file.
pub(crate) fn names_of_matrix(name: &str) -> (String, Vec<String>) {
    const PREFIXES: [&str; 5] = ["transformer.", "bert.", "roberta.", "distilbert.", "vit."];
    let name = TensorNames::default().bare(name);
    let bare = PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(&name);
    (bare.to_owned(), Place::of(bare).into_iter().flat_map(Place::tensors).collect())
}

/// A matrix that has been stored.
#[derive(Debug, Clone, Copy)]
pub(super) struct Matrix {
    pub rows: u64,
    pub cols: u64,
    scheme: Scheme,
}

impl Matrix {
    pub(super) fn format(&self) -> Format {
        self.scheme.timed_as()
    }
}

pub(super) struct Weights<'a> {
    pub params: u64,
    pub bytes: u64,
    pub formats: BTreeSet<Format>,
    pub storage: Option<&'a dyn Storage>,
    /// The file's, even where a format or a plan takes its place.
    pub file: Option<&'a dyn Storage>,
    format: Format,
    /// Of biases and gains.
    vector_format: Format,
    names: TensorNames,
    matrices: HashMap<String, Matrix>,
    /// The entries that no matrix has claimed yet, by their names without the prefix.
    plan: Option<BTreeMap<String, Vec<(&'a str, Scheme)>>>,
    /// Those of its entries that matrices have taken under another name.
    shared: BTreeSet<String>,
    unplanned: Vec<String>,
}

impl<'a> Weights<'a> {
    pub(super) fn new(
        choices: &Choices,
        plan: Option<&'a [(String, Scheme)]>,
        names: TensorNames,
    ) -> Self {
        let by_name = |plan: &'a [(String, Scheme)]| {
            let mut entries = BTreeMap::<_, Vec<_>>::new();
            for (name, scheme) in plan {
                entries.entry(names.bare(name)).or_default().push((name.as_str(), *scheme));
            }
            entries
        };
        Self {
            params: 0,
            bytes: 0,
            formats: BTreeSet::new(),
            storage: None,
            file: None,
            shared: BTreeSet::new(),
            format: choices.format,
            vector_format: choices.act,
            names,
            matrices: HashMap::new(),
            plan: plan.map(by_name),
            unplanned: Vec::new(),
        }
    }

    pub(super) fn matrices(&self) -> impl Iterator<Item = (&str, Matrix)> {
        self.matrices.iter().map(|(name, matrix)| (name.as_str(), *matrix))
    }

    #[cfg(feature = "accuracy")]
    pub(super) fn scheme(&self, tensor: &str) -> Option<Scheme> {
        Some(self.matrices.get(tensor)?.scheme)
    }

    pub(super) fn holds(&self, tensor: &str) -> bool {
        self.storage.or(self.file).is_none_or(|own| own.holds(tensor))
    }

    pub(super) fn has(&self, tensor: &str) -> bool {
        self.matrices.contains_key(tensor)
    }

    pub(super) fn is_gguf(&self) -> bool {
        self.storage.is_some_and(Storage::is_gguf)
    }

    pub(super) fn matrix_count(&self) -> usize {
        self.matrices.len()
    }

    /// Its scheme is the plan's, or else the file's, or else `own_format`, or else the step's.
    pub(super) fn matrix(
        &mut self,
        tensor: String,
        [rows, cols]: [u64; 2],
        own_format: Option<Format>,
    ) -> Result<Matrix> {
        if self.matrices.contains_key(&tensor) {
            return Err(Error::input(format!("two layers store a tensor named `{tensor}`")));
        }
        let planned = self.claim(&tensor);
        if planned.is_none() && self.plan.is_some() {
            self.unplanned.push(tensor.clone());
        }
        let stored =
            self.storage.map(|own| own.matrix(&tensor, [rows, cols])).transpose()?.flatten();
        let format = stored.map(|one| one.format).or(own_format).unwrap_or(self.format);
        let scheme = planned.unwrap_or(format.into());
        let bytes =
            stored.map(|one| one.bytes).or_else(|| Some(scheme.matrix_bytes(rows, cols)?.get()));
        self.add(product(&[rows, cols])?, bytes.ok_or_else(too_large)?)?;
        self.formats.insert(scheme.timed_as());
        self.matrices.insert(tensor, Matrix { rows, cols, scheme });
        Ok(Matrix { rows, cols, scheme })
    }

    /// The matrix `source` under a second name. A checkpoint, and so a plan, may hold both.
    pub(super) fn tied(&mut self, tensor: &str, source: &str, shape: [u64; 2]) -> Result<Matrix> {
        let Some(matrix) = self.matrices.get(source).copied() else {
            let mut earlier = Vec::from_iter(self.matrices.keys().map(String::as_str));
            earlier.sort_unstable();
            let hint = hint(nearest(source, &earlier));
            return Err(Error::input(format!("no earlier layer stores `{source}`{hint}")));
        };
        let (Matrix { rows, cols, scheme }, [own_rows, own_cols]) = (matrix, shape);
        if [rows, cols] != shape {
            return Err(Error::input(format!(
                "its weights are {own_rows}x{own_cols}, and those of `{source}` {rows}x{cols}"
            )));
        }
        match self.claim(tensor).filter(|own| *own != scheme && self.unplanned.is_empty()) {
            Some(own) => Err(Error::input(format!(
                "the plan has `{tensor}` in {own} and `{source}` in {scheme}, and they are tied"
            ))),
            None => Ok(matrix),
        }
    }

    /// Biases, gains and the like, which no format quantises.
    pub(super) fn vector(&mut self, length: u64) -> Result<()> {
        let format = if self.is_gguf() { Format::F32 } else { self.vector_format };
        let bytes = format.matrix_bytes(1, length).ok_or_else(too_large)?;
        self.add(length, bytes.get())
    }

    pub(super) fn add(&mut self, params: u64, bytes: u64) -> Result<()> {
        (self.params, self.bytes) = (sum([self.params, params])?, sum([self.bytes, bytes])?);
        Ok(())
    }

    /// A second entry for the same tensor stays behind, to be refused.
    fn claim(&mut self, tensor: &str) -> Option<Scheme> {
        let plan = self.plan.as_mut()?;
        if let Some((_, scheme)) = plan.get_mut(&self.names.bare(tensor)).and_then(Vec::pop) {
            return Some(scheme);
        }
        let scheme_of = |name: String| match plan.get(&name)?[..] {
            [(_, scheme)] => Some((name, scheme)),
            _ => None,
        };
        let in_gguf = Place::of(tensor).into_iter().flat_map(Place::tensors);
        let others = self.names.others.into_iter().flat_map(|others| others(tensor));
        let found = Vec::from_iter(in_gguf.filter_map(scheme_of));
        // One product runs all the parts of a matrix, so it counts in the widest of their schemes.
        let widest = found.iter().max_by_key(|(_, scheme)| scheme.matrix_bytes(1, 1 << 12));
        let (name, scheme) = others.filter_map(scheme_of).chain(widest.cloned()).next()?;
        self.shared.extend(found.into_iter().map(|(name, _)| name));
        self.shared.insert(name);
        Some(scheme)
    }

    /// Refuses a plan for another network, and gives the warnings about one for this network.
    pub(super) fn check_plan(&self) -> Result<Vec<String>> {
        let (mut foreign, mut warnings) = (Vec::new(), Vec::new());
        for (bare, entries) in
            self.plan.iter().flatten().filter(|entry| !self.shared.contains(entry.0))
        {
            for (name, _) in entries {
                if self.matrices.contains_key(bare) {
                    return Err(Error::input(format!("the plan names `{bare}` twice")));
                } else if self.names.spare.contains(&bare.as_str()) {
                    warnings.push(format!("the plan has `{name}`, which this head does not use"));
                } else {
                    foreign.push((*name, bare));
                }
            }
        }
        let unplanned = Vec::from_iter(self.unplanned.iter().map(String::as_str));
        if let Some((name, bare)) = foreign.first() {
            let (more, hint) = (and_more(foreign.len()), hint(nearest(bare, &unplanned)));
            return Err(Error::input(format!(
                "the plan has `{name}`{more}, which the network lacks{hint}"
            )));
        }
        if let Some(name) = unplanned.first() {
            let more = and_more(unplanned.len());
            return Err(Error::input(format!("the plan lacks the network's `{name}`{more}")));
        }
        if self.matrices.values().any(|matrix| matrix.scheme.format().is_none()) {
            warnings.push("no kernel runs min-max, so it is timed as the next format up".into());
        }
        Ok(warnings)
    }
}

fn and_more(count: usize) -> String {
    if count > 1 { format!(" and {} more", count - 1) } else { String::new() }
}

fn hint(nearest: Option<&str>) -> String {
    nearest.map_or(String::new(), |name| format!("; did you mean `{name}`?"))
}
