//! Solves a symmetric positive definite system through its factor L, where L Lᵀ is the matrix.

/// Row `i` holds the entries up to the diagonal.
pub(super) type Triangle = Vec<Vec<f64>>;

pub(super) struct Cholesky(Triangle);

impl Cholesky {
    /// Its callers add a prior to the diagonal, which keeps every pivot well above zero.
    pub(super) fn new(mut rows: Triangle) -> Self {
        for index in 0..rows.len() {
            let (done, rest) = rows.split_at_mut(index);
            let (row, pivot) = rest[0].split_at_mut(index);
            substitute(done, 0, row);
            pivot[0] = (pivot[0] - dot(row, row)).max(f64::EPSILON).sqrt();
        }
        Self(rows)
    }

    pub(super) fn solve(&self, target: &[f64]) -> Vec<f64> {
        let mut x = target.to_vec();
        substitute(&self.0, 0, &mut x);
        for (index, row) in self.0.iter().enumerate().rev() {
            x[index] /= row[index];
            let solved = x[index];
            x[..index].iter_mut().zip(row).for_each(|(x, entry)| *x -= entry * solved);
        }
        x
    }

    pub(super) fn diagonal_of_inverse(&self) -> Vec<f64> {
        let entry = |index| {
            // A column of the inverse of L, which is zero above the diagonal.
            let mut column = vec![0.0; self.0.len() - index];
            column[0] = 1.0;
            substitute(&self.0[index..], index, &mut column);
            dot(&column, &column)
        };
        (0..self.0.len()).map(entry).collect()
    }
}

/// Solves L x = `x` in place, for the part of L that starts at row and column `first`.
fn substitute(rows: &[Vec<f64>], first: usize, x: &mut [f64]) {
    for (index, row) in rows.iter().enumerate() {
        let row = &row[first..];
        x[index] = (x[index] - dot(&row[..index], &x[..index])) / row[index];
    }
}

/// In several sums, since the compiler may not reorder one to use vectors.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        sums = std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]);
    }
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

#[cfg(test)]
mod tests {
    use super::*;
    use approx::assert_relative_eq;

    /// The matrix of min(i, j), from 1, has a known inverse: 2 on the diagonal but for a last 1,
    /// and -1 beside it.
    #[test]
    fn inverts_the_matrix_of_minima() {
        const SIZE: usize = 21;
        let rows = (1..=SIZE).map(|i| (1..=i).map(|j| j as f64).collect());
        let factor = Cholesky::new(rows.collect());
        let mut diagonal = [2.0; SIZE];
        diagonal[SIZE - 1] = 1.0;
        assert_relative_eq!(factor.diagonal_of_inverse()[..], diagonal[..], epsilon = 1e-9);
        let (mut unit, mut column) = ([0.0; SIZE], [0.0; SIZE]);
        unit[10] = 1.0;
        column[9..12].copy_from_slice(&[-1.0, 2.0, -1.0]);
        assert_relative_eq!(factor.solve(&unit)[..], column[..], epsilon = 1e-9);
    }
}
