//! Attention's queries in tiles, as kernels/attention/task.h cuts them, and the keys that each sees.

use crate::op::Attention;

/// Of more tiles than this, as many evenly spread ones stand in for the others.
const MOST_WALKED: u64 = 256;

/// The tiles of one KV head.
#[derive(Clone, Copy)]
pub(crate) struct QueryTiles {
    shape: Attention,
    tile_rows: u64,
}

impl QueryTiles {
    pub(crate) fn new(shape: Attention, tile_rows: u64) -> Self {
        Self { shape, tile_rows }
    }

    /// In all tiles.
    pub(crate) fn rows(&self) -> u64 {
        self.shape.group() * self.shape.q_len
    }

    pub(crate) fn count(&self) -> u64 {
        self.rows().div_ceil(self.tile_rows)
    }

    /// Those of every KV head of every sequence.
    pub(crate) fn in_all_heads(&self) -> u64 {
        self.shape.batch * self.shape.kv_heads * self.count()
    }

    /// No tile sees more keys.
    pub(crate) fn most_keys(&self) -> u64 {
        let Attention { kv_len, causal, window, .. } = self.shape;
        let reach = window.unwrap_or(u64::MAX).saturating_mul(if causal { 1 } else { 2 });
        let later_queries = (self.tile_rows.min(self.rows()) - 1).div_ceil(self.shape.group());
        reach.saturating_add(later_queries).min(kv_len - self.shape.visible(0).start)
    }

    /// The rows and the keys of each tile, or of an even sample of them.
    pub(super) fn walk(&self) -> impl Iterator<Item = (u64, u64)> + Clone {
        let (this, walked) = (*self, self.count().min(MOST_WALKED));
        (0..walked).map(move |index| {
            let tile =
                u128::from(2 * index + 1) * u128::from(this.count()) / u128::from(2 * walked);
            let first = tile as u64 * this.tile_rows;
            let rows = this.tile_rows.min(this.rows() - first);
            let seen = |row: u64| this.shape.visible(row / this.shape.group());
            (rows, seen(first + rows - 1).end - seen(first).start)
        })
    }

    /// The sum over all heads' tiles of an amount that follows from a tile's rows and keys.
    pub(super) fn total(&self, amount: impl Fn(u64, u64) -> f64) -> f64 {
        let walked: f64 = self.walk().map(|(rows, keys)| amount(rows, keys)).sum();
        walked / self.count().min(MOST_WALKED) as f64 * self.in_all_heads() as f64
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn tiles(q_len: u64, causal: bool, window: Option<u64>) -> QueryTiles {
        QueryTiles::new(
            Attention { causal, window, ..Attention::new(6, 2, q_len, q_len + 10, 8) },
            16,
        )
    }

    /// Sixteen rows of three heads span six positions, and the third tile has the last four rows.
    #[rstest]
    #[case(false, None, [22, 22, 22])]
    #[case(true, None, [16, 21, 22])]
    #[case(true, Some(4), [9, 9, 5])]
    #[case(false, Some(2), [8, 8, 3])]
    fn a_tile_sees_what_any_of_its_rows_does(
        #[case] causal: bool,
        #[case] window: Option<u64>,
        #[case] keys: [u64; 3],
    ) {
        let tiles = tiles(12, causal, window);
        assert_eq!(Vec::from_iter(tiles.walk()), [(16, keys[0]), (16, keys[1]), (4, keys[2])]);
        assert!((0..=1).contains(&(tiles.most_keys() - keys.iter().max().unwrap())));
    }

    #[test]
    fn a_sample_of_many_tiles_gives_their_total() {
        let pairs = tiles(1 << 20, true, None).total(|rows, keys| (rows * keys) as f64);
        approx::assert_relative_eq!(pairs, 6.0 * 2f64.powi(40) / 2.0, max_relative = 1e-3);
    }
}
