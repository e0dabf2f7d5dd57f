//! How an analysis's plan differs from an earlier one, which may be of another file of the model.

use std::collections::{BTreeSet, HashMap};

use super::{Role, Sensitivity};
use crate::format::Plan;
use crate::network::names_of_matrix;

const HEAD_IN_GGUF: &str = "output.weight";

impl Sensitivity {
    /// A line for each layer whose scheme is not that of `baseline`, or that only one of them has.
    /// A checkpoint's names and a GGUF file's stand for each other.
    pub fn changes_from(&self, baseline: &Plan) -> Vec<String> {
        // An entry with a layer's very name is that layer's alone.
        let plan = self.plan();
        let others = baseline.layers().filter(|(name, _)| plan.scheme(name).is_none());
        let others = Vec::from_iter(others);
        let [mut by_bare, mut by_gguf] = [(); 2].map(|()| HashMap::<String, Vec<usize>>::new());
        for (at, (name, _)) in others.iter().enumerate() {
            let (bare, in_gguf) = names_of_matrix(name);
            by_bare.entry(bare).or_default().push(at);
            in_gguf.into_iter().for_each(|name| by_gguf.entry(name).or_default().push(at));
        }
        let has_head = self.layers().iter().any(|layer| layer.role == Role::Head);
        let (mut changes, mut matched) = (Vec::new(), BTreeSet::new());
        for layer in self.layers() {
            let (name, now) = (&layer.name, layer.recommended);
            let mut before = BTreeSet::from_iter(baseline.scheme(name));
            let mut found = Vec::<&Vec<usize>>::new();
            if before.is_empty() {
                let (bare, in_gguf) = names_of_matrix(name);
                found.extend(in_gguf.iter().chain([&bare]).filter_map(|name| by_bare.get(name)));
                found.extend(by_gguf.get(&bare));
            }
            // The other file may store a tied head a second time.
            if layer.role == Role::TiedEmbedding && !has_head {
                found.extend([&by_bare, &by_gguf].iter().filter_map(|own| own.get(HEAD_IN_GGUF)));
            }
            for &at in found.into_iter().flatten() {
                matched.insert(at);
                before.insert(others[at].1);
            }
            changes.extend(before.is_empty().then(|| format!("{name} is not in the baseline")));
            before.remove(&now);
            changes.extend(before.iter().map(|then| format!("{name} was {then}, and is {now}")));
        }
        let gone = others.iter().enumerate().filter(|(at, _)| !matched.contains(at));
        changes.extend(gone.map(|(_, (name, _))| format!("{name} is not in the model")));
        changes
    }
}
