//! What a layer does, and the roles that only the other layers reveal.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;

use super::matrix::Matrix;
use super::name::Name;
use super::weights::Stored;

/// What a layer does in its network, as far as its name and shape tell.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// A matrix inside the network.
    Linear,
    /// The matrix of an expert, or those of several stacked in one tensor.
    Expert,
    /// A convolution inside the network.
    Conv,
    /// A convolution that reads the network's input.
    FirstConv,
    /// A table whose rows are looked up.
    Embedding,
    /// An embedding that is also the output head.
    TiedEmbedding,
    /// A matrix that gives the network's output.
    Head,
    /// The matrix that chooses a token's experts.
    Router,
    /// A tensor that is not named as weights are, and that may be no operand of a product.
    Parameter,
}

impl Role {
    /// Whether a small error here can ruin the network.
    pub(super) fn is_fragile(self) -> bool {
        !matches!(self, Role::Linear | Role::Expert | Role::Conv)
    }

    /// Whether a step on one token reads it whole, and once.
    pub(super) fn is_gemv(self) -> bool {
        !matches!(self, Role::Expert | Role::Conv | Role::FirstConv | Role::Embedding)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Role::Linear => "linear",
            Role::Expert => "expert",
            Role::Conv => "conv",
            Role::FirstConv => "first conv",
            Role::Embedding => "embedding",
            Role::TiedEmbedding => "tied embedding",
            Role::Head => "head",
            Role::Router => "router",
            Role::Parameter => "parameter",
        })
    }
}

/// Those that read three colours or have a stem's name, or else the first with the fewest inputs.
/// One input may be a grey image or a depthwise filter. Where nothing tells which, the fewest above
/// one count too, unless they are what that layer gives.
pub(super) fn mark_first_conv(layers: &mut [Matrix<'_>]) {
    let mut convs = Vec::from_iter(layers.iter_mut().filter(|layer| layer.role == Role::Conv));
    for conv in &mut convs {
        if Name::of(conv.tensor).is_stem() || conv.channels() == 3 {
            conv.role = Role::FirstConv;
        }
    }
    if convs.iter().any(|conv| conv.role == Role::FirstConv) {
        return;
    }
    let all = Vec::from_iter(convs.iter().map(|conv| (Name::of(conv.tensor), conv.tensor)));
    let (inputs, outputs) = (|at: usize| convs[at].channels(), |at: usize| convs[at].rows);
    let grey = (0..all.len()).find(|at| inputs(*at) == 1 && !is_depthwise(&all, *at));
    let wider = (0..all.len()).filter(|at| inputs(*at) > 1).min_by_key(|at| inputs(*at));
    let wider = wider.filter(|at| grey.is_none_or(|grey| outputs(grey) != inputs(*at)));
    for at in grey.into_iter().chain(wider) {
        convs[at].role = Role::FirstConv;
    }
}

/// Whether a convolution of one input is named so, or stands behind another in a numbered list, or
/// is repeated in the blocks of one. None of these reads the network's input.
fn is_depthwise(convs: &[(Name, &Stored)], at: usize) -> bool {
    let (name, tensor) = &convs[at];
    name.is_depthwise()
        || convs.iter().any(|(other, other_tensor)| {
            let is_twin = other_tensor.shape == tensor.shape && name.recurs_as(other);
            is_twin || name.follows(other)
        })
}

/// A matrix with a head's shape is its token table, whatever its name, if no other has that shape or
/// it is outside the blocks. A square shape tells nothing.
pub(super) fn mark_tables(layers: &mut [Matrix<'_>]) {
    let shape = |layer: &Matrix<'_>| (layer.rows, layer.cols);
    let heads = layers.iter().filter(|layer| layer.role == Role::Head && layer.rows != layer.cols);
    for head in BTreeSet::from_iter(heads.map(shape)) {
        let twins = layers.iter_mut().filter(|one| one.role == Role::Linear && shape(one) == head);
        let twins = Vec::from_iter(twins);
        let is_alone = twins.len() == 1;
        for twin in twins {
            if is_alone || !Name::of(twin.tensor).is_in_block() {
                twin.role = Role::Embedding;
            }
        }
    }
}

/// A matrix with the shape of the token table is the head, whatever its name. Where there is none,
/// the table is: if `rest` has a bias for each token, or it is a decoder's and no other head fits.
pub(super) fn mark_vocabulary(layers: &mut [Matrix<'_>], rest: &[&Stored]) {
    let tables = (0..layers.len()).filter(|at| layers[*at].role == Role::Embedding);
    let rank = |table: &Stored| (Name::of(table).is_token_table(), table.elements());
    let Some(table) = tables.max_by_key(|at| rank(layers[*at].tensor)) else { return };
    let (name, rows, cols) =
        (Name::of(layers[table].tensor), layers[table].rows, layers[table].cols);
    let is_twin = |layer: &Matrix<'_>| {
        matches!(layer.role, Role::Linear | Role::Head) && (layer.rows, layer.cols) == (rows, cols)
    };
    if let [only] = Vec::from_iter((0..layers.len()).filter(|at| is_twin(&layers[*at])))[..] {
        layers[only].role = Role::Head;
        return;
    }
    let heads = || layers.iter().filter(|layer| layer.role == Role::Head && layer.cols == cols);
    let has_token_bias = rest.iter().any(|tensor| {
        let name = Name::of(tensor);
        tensor.elements() == rows && name.last().ends_with("bias") && !name.is_in_block()
    });
    if name.is_token_table() && has_token_bias && !heads().any(is_twin)
        || name.is_decoder_table() && heads().next().is_none()
    {
        layers[table].role = Role::TiedEmbedding;
    }
}

/// Beside a head that was recognised, a layer outside the blocks whose output no layer takes may be
/// another. Without one, any layer may be the head unless its place in a block shows that it is not. A
/// tied table is a guess, so it does not count as a head here.
pub(super) fn mark_possible_heads(layers: &mut [Matrix<'_>]) {
    let has_head = layers.iter().any(|layer| layer.role == Role::Head);
    let names = Vec::from_iter(layers.iter().map(|layer| Name::of(layer.tensor)));
    let widths_taken =
        BTreeSet::from_iter(layers.iter().flat_map(|layer| [layer.cols, layer.channels()]));
    let (mut last_blocks, mut copies) = (BTreeMap::new(), BTreeMap::<_, usize>::new());
    for (layer, name) in layers.iter().zip(&names) {
        let Some((list, block, own)) = name.place_in_list() else { continue };
        last_blocks.entry(list).and_modify(|last| *last = block.max(*last)).or_insert(block);
        *copies.entry((list, own, &layer.tensor.shape)).or_default() += 1;
    }
    let is_plain = |layer: &Matrix<'_>| matches!(layer.role, Role::Linear | Role::Conv);
    for (layer, name) in layers.iter_mut().zip(&names).filter(|(layer, _)| is_plain(layer)) {
        let is_taken = widths_taken.contains(&layer.rows);
        layer.may_be_head = match name.place_in_list() {
            None => !has_head || !is_taken,
            Some(_) if has_head => false,
            Some(_) if name.is_in_list_of_outputs() => true,
            // Fused projections and grouped keys have widths that nothing takes.
            Some(_) if name.is_inner() => {
                !is_taken && layer.rows < layer.cols && !name.is_in_attention()
            }
            Some((list, block, own)) => {
                let recurs = own.len() > 1 && copies[&(list, own, &layer.tensor.shape)] > 1;
                !is_taken || !recurs && block == last_blocks[list]
            }
        };
    }
    // A stack of equal blocks with nothing after it ends in its last layer.
    let gives_output = |layer: &Matrix<'_>| layer.may_be_head || layer.role == Role::TiedEmbedding;
    if !has_head && !layers.iter().any(gives_output) {
        let mut rest = layers
            .iter_mut()
            .zip(&names)
            .filter(|(layer, name)| is_plain(layer) && !name.is_inner());
        if let Some((last, _)) = rest.next_back() {
            last.may_be_head = true;
        }
    }
}
