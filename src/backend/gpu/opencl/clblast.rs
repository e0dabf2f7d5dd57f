//! CLBlast, loaded only if it is there, as the peer in the benchmark.

use std::ffi::c_int;
use std::ptr;

use libloading::Library;
use ocl::core::CommandQueue;
use ocl::ffi::{cl_command_queue, cl_event, cl_mem};

use super::driver::Buffer;
use crate::backend::gpu::driver::BlasCall;
use crate::backend::gpu::layout::{CHUNK_BYTES, row_chunks};
use crate::error::{Error, Result};
use crate::format::Format;

// From clblast_c.h. Each operand is a buffer, an offset and a stride, in elements.
#[rustfmt::skip]
type Gemm = unsafe extern "C" fn(
    c_int, c_int, c_int, usize, usize, usize, f32,
    cl_mem, usize, usize,
    cl_mem, usize, usize, f32,
    cl_mem, usize, usize, *mut cl_command_queue, *mut cl_event,
) -> c_int;
#[rustfmt::skip]
type Gemv = unsafe extern "C" fn(
    c_int, c_int, usize, usize, f32,
    cl_mem, usize, usize,
    cl_mem, usize, usize, f32,
    cl_mem, usize, usize, *mut cl_command_queue, *mut cl_event,
) -> c_int;
const ROW_MAJOR: c_int = 101;
const AS_STORED: c_int = 111;
const TRANSPOSED: c_int = 112;

const F32_BYTES: u64 = 4;

pub(super) struct Clblast {
    gemm: Gemm,
    gemv: Gemv,
    clear_cache: unsafe extern "C" fn() -> c_int,
    _library: Library,
}

impl Clblast {
    pub(super) fn find() -> Option<Self> {
        let names = ["libclblast.so.1".into(), libloading::library_filename("clblast")];
        // SAFETY: CLBlast does nothing unsound when it is loaded, the signatures are those of its
        // header, and the library is kept with them.
        unsafe {
            let library = names.iter().find_map(|name| Library::new(name).ok())?;
            Some(Self {
                gemm: *library.get("CLBlastSgemm").ok()?,
                gemv: *library.get("CLBlastSgemv").ok()?,
                clear_cache: *library.get("CLBlastClearCache").ok()?,
                _library: library,
            })
        }
    }

    /// Only f32: CLBlast's half precision accumulates in f16, which is another job than ours.
    pub(super) fn runs(shape: BlasCall) -> bool {
        shape.format == Format::F32
    }

    /// Queues the product on the regions of our own kernel's dispatch: x, W and y.
    pub(super) fn call(
        &self,
        queue: &CommandQueue,
        shape: BlasCall,
        places: &[(&Buffer, u64)],
    ) -> Result<()> {
        let stride = |cols| (row_chunks(Format::F32, cols) * CHUNK_BYTES / F32_BYTES) as usize;
        let (along_k, along_n) = (stride(shape.k), stride(shape.n));
        let [m, n, k] = [shape.m, shape.n, shape.k].map(|size| size as usize);
        let place = |index: usize| {
            (places[index].0.memory.as_ptr(), (places[index].1 / F32_BYTES) as usize)
        };
        let [x, w, y] = [0, 1, 2].map(place);
        let (queue, event) = (&mut queue.as_ptr(), ptr::null_mut());
        // SAFETY: the handles are alive, and CLBlast checks that each matrix lies in its buffer.
        #[rustfmt::skip]
        let status = unsafe {
            match shape.vector {
                true => (self.gemv)(
                    ROW_MAJOR, AS_STORED, n, k, 1.0,
                    w.0, w.1, along_k, x.0, x.1, 1, 0.0, y.0, y.1, 1, queue, event,
                ),
                false => (self.gemm)(
                    ROW_MAJOR, AS_STORED, TRANSPOSED, m, n, k, 1.0,
                    x.0, x.1, along_k, w.0, w.1, along_k, 0.0, y.0, y.1, along_n, queue, event,
                ),
            }
        };
        match status {
            0 => Ok(()),
            _ => Err(Error::device(format!("CLBlast failed on {m}x{n}x{k} (status {status})"))),
        }
    }
}

impl Drop for Clblast {
    /// Its cache holds programs of our context.
    fn drop(&mut self) {
        // SAFETY: the call takes no argument.
        unsafe { (self.clear_cache)() };
    }
}
