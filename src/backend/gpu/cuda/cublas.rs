//! cuBLAS, loaded only if it is there, as the peer in the benchmark.

use std::ffi::{c_int, c_void};
use std::ptr;

use libloading::Library;

use super::driver::Buffer;
use super::nvrtc::library_folders;
use crate::backend::gpu::dispatch::index;
use crate::backend::gpu::driver::BlasCall;
use crate::backend::gpu::layout::{CHUNK_BYTES, row_chunks};
use crate::error::{Error, Result};
use crate::format::Format;

type Handle = *mut c_void;
type Status = c_int;
type Address = u64;
#[rustfmt::skip]
type Gemm = unsafe extern "C" fn(
    Handle, c_int, c_int, c_int, c_int, c_int, *const f32,
    Address, c_int, c_int,
    Address, c_int, c_int, *const f32,
    Address, c_int, c_int, c_int, c_int,
) -> Status;

// From cublas_api.h.
const AS_STORED: c_int = 0;
const TRANSPOSED: c_int = 1;
const COMPUTE_32F: c_int = 68;
const DEFAULT_ALGORITHM: c_int = -1;
/// Keeps the partial sums of a split K in f32, as ours are.
const DISALLOW_REDUCED_PRECISION_REDUCTION: c_int = 16;

pub(super) struct Cublas {
    handle: Handle,
    gemm: Gemm,
    destroy: unsafe extern "C" fn(Handle) -> Status,
    version: c_int,
    _library: Library,
}

/// The `cudaDataType` of the formats in which cuBLAS does the same job as our kernels.
fn data_type(format: Format) -> Option<c_int> {
    match format {
        Format::F32 => Some(0),
        Format::F16 => Some(2),
        Format::Bf16 => Some(14),
        _ => None,
    }
}

impl Cublas {
    /// Binds to the thread's context. `None` if no cuBLAS is found that starts on this driver.
    pub(super) fn find() -> Option<Self> {
        let folders = library_folders();
        let names = ["libcublas.so", "libcublas.so.13", "libcublas.so.12", "libcublas.so.11"];
        let mut paths =
            names.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
        // SAFETY: NVIDIA's libraries do nothing unsound when they are loaded.
        paths.find_map(|path| Self::start(unsafe { Library::new(path) }.ok()?))
    }

    fn start(library: Library) -> Option<Self> {
        let (mut handle, mut version) = (ptr::null_mut(), 0);
        // SAFETY: the signatures are those of cublas_api.h, and the library is kept with them.
        unsafe {
            let create = *library
                .get::<unsafe extern "C" fn(*mut Handle) -> Status>("cublasCreate_v2")
                .ok()?;
            let set_mode = *library
                .get::<unsafe extern "C" fn(Handle, c_int) -> Status>("cublasSetMathMode")
                .ok()?;
            let get_version = *library
                .get::<unsafe extern "C" fn(Handle, *mut c_int) -> Status>("cublasGetVersion_v2")
                .ok()?;
            let gemm = *library.get("cublasGemmEx").ok()?;
            let destroy = *library.get("cublasDestroy_v2").ok()?;
            if create(&mut handle) != 0 {
                return None;
            }
            set_mode(handle, DISALLOW_REDUCED_PRECISION_REDUCTION);
            get_version(handle, &mut version);
            Some(Self { handle, gemm, destroy, version, _library: library })
        }
    }

    pub(super) fn name(&self) -> String {
        // Early releases of CUDA 11 give the minor version one digit, and later ones two.
        let scale = if self.version < 100_000 { 1000 } else { 10_000 };
        format!("cuBLAS {}.{}", self.version / scale, self.version % scale / 100)
    }

    pub(super) fn runs(shape: BlasCall) -> bool {
        data_type(shape.format).is_some()
    }

    /// Queues the product on the regions of our own kernel's dispatch: x, W and y.
    pub(super) fn call(&self, shape: BlasCall, places: &[(&Buffer, u64)]) -> Result<()> {
        let format = shape.format;
        let kind =
            data_type(format).ok_or_else(|| Error::input(format!("cuBLAS has no {format}")))?;
        let int = |count| index(count).map(|count| count as c_int);
        let pitch = |cols| row_chunks(format, cols) * CHUNK_BYTES;
        let stride = |cols| int(pitch(cols) / format.row_code_bytes(1));
        let matrix =
            |place: usize, rows, cols| places[place].0.address(places[place].1, rows * pitch(cols));
        let (x, w, y) =
            (matrix(0, shape.m, shape.k), matrix(1, shape.n, shape.k), matrix(2, shape.m, shape.n));
        let (m, n, k, along_k, along_n) =
            (int(shape.m)?, int(shape.n)?, int(shape.k)?, stride(shape.k)?, stride(shape.n)?);
        // cuBLAS is column-major, so to it this is y^T = W x^T.
        // SAFETY: `address` has checked that each matrix lies in its buffer.
        let status = unsafe {
            (self.gemm)(
                self.handle,
                TRANSPOSED,
                AS_STORED,
                n,
                m,
                k,
                &1.0,
                w,
                kind,
                along_k,
                x,
                kind,
                along_k,
                &0.0,
                y,
                kind,
                along_n,
                COMPUTE_32F,
                DEFAULT_ALGORITHM,
            )
        };
        match status {
            0 => Ok(()),
            _ => {
                Err(Error::device(format!("cublasGemmEx failed on {m}x{n}x{k} (status {status})")))
            }
        }
    }
}

impl Drop for Cublas {
    fn drop(&mut self) {
        // SAFETY: the handle came from `cublasCreate`, and is not used again.
        unsafe { (self.destroy)(self.handle) };
    }
}
