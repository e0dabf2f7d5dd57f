//! OpenBLAS: `sgemv` and `sgemm`, on weights stored either way round. It packs inside the call.

use std::ffi::{CStr, c_char, c_int};

use super::{Peer, row_as_f32};
use crate::backend::cpu::library::functions;
use crate::backend::cpu::openmp::OpenMpTeam;
use crate::backend::cpu::program::{CpuProgram, Needs, Operands, copy_rows};
use crate::format::{Format, Tensor};
use crate::op::{Shape, Workload};

// From cblas.h.
const ROW_MAJOR: c_int = 101;
const AS_STORED: c_int = 111;
const TRANSPOSED: c_int = 112;

functions! { OpenBlas in "libopenblas.so.0" {
    fn openblas_get_corename() -> *const c_char;
    fn cblas_sgemv(
        c_int, c_int, c_int, c_int, f32, *const u8, c_int, *const u8, c_int, f32, *mut u8, c_int
    );
    fn cblas_sgemm(
        c_int, c_int, c_int, c_int, c_int, c_int, f32,
        *const u8, c_int, *const u8, c_int, f32, *mut u8, c_int
    );
}}

impl OpenBlas {
    pub(super) fn peers(&'static self, workload: &Workload, team: &OpenMpTeam) -> Vec<Peer> {
        let Shape::Matmul(shape) = workload.shape() else { return Vec::new() };
        let is_plain = workload.format() == Format::F32 && shape.batch == 1 && !shape.bias;
        let sides = [shape.m, shape.n, shape.k].map(c_int::try_from);
        let (true, [Ok(m), Ok(n), Ok(k)]) = (is_plain, sides) else { return Vec::new() };
        // SAFETY: it returns a static string.
        let core = unsafe { CStr::from_ptr((self.openblas_get_corename)()) }.to_string_lossy();
        let peer = |(is_k_major, layout): (bool, &str)| -> Peer {
            let product = Product { blas: self, team: team.clone(), m, n, k, is_k_major };
            (format!("OpenBLAS {core}, {layout}"), Box::new(product))
        };
        [(false, "W[n,k]"), (true, "W[k,n]")].map(peer).into()
    }
}

struct Product {
    blas: &'static OpenBlas,
    team: OpenMpTeam,
    m: c_int,
    n: c_int,
    k: c_int,
    is_k_major: bool,
}

impl CpuProgram for Product {
    fn needs(&self) -> Needs {
        let [m, n, k] = [self.m, self.n, self.k].map(|side| side as usize);
        let input_bytes = [4 * m * k, 4 * n * k, 0, 0];
        Needs { input_bytes, output_bytes: 4 * m * n, ..Needs::default() }
    }

    fn lay_out(&self, tensors: &[Tensor], index: usize, to: &mut [u8]) {
        if index == 0 || !self.is_k_major {
            return copy_rows(&tensors[index], to);
        }
        let (weights, to) = (&tensors[index], to.as_chunks_mut().0);
        for row in 0..weights.rows() {
            for (col, value) in row_as_f32(weights, row).into_iter().enumerate() {
                to[col * weights.rows() + row] = value.to_le_bytes();
            }
        }
    }

    fn team(&self) -> Option<&OpenMpTeam> {
        Some(&self.team)
    }

    unsafe fn run(&self, operands: &Operands, _: usize, _: usize) {
        let (Self { blas, m, n, k, .. }, [x, w, ..], y) = (self, operands.inputs, operands.output);
        let (rows, cols, for_gemv, for_gemm) = match self.is_k_major {
            true => (*k, *n, TRANSPOSED, AS_STORED),
            false => (*n, *k, AS_STORED, TRANSPOSED),
        };
        // SAFETY: the operands have the sizes of `needs`.
        unsafe {
            match m {
                1 => (blas.cblas_sgemv)(
                    ROW_MAJOR, for_gemv, rows, cols, 1.0, w, cols, x, 1, 0.0, y, 1,
                ),
                _ => (blas.cblas_sgemm)(
                    ROW_MAJOR, AS_STORED, for_gemm, *m, *n, *k, 1.0, x, *k, w, cols, 0.0, y, *n,
                ),
            }
        }
    }
}
