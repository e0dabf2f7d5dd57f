//! ggml: `mul_mat` on weights as GGUF stores them, and as its own buffer types repack them beforehand.
//!
//! It takes x and gives its output in f32, and quantises x inside the call, as we do.

use std::ffi::{CStr, c_char, c_int, c_void};

use super::{Peer, convert_output, row_as_f32};
use crate::backend::cpu::library::functions;
use crate::backend::cpu::openmp::OpenMpTeam;
use crate::backend::cpu::program::{CpuProgram, Needs, Operands, copy_rows};
use crate::error::Result;
use crate::format::{Format, Operand, Tensor};
use crate::gguf::TensorType;
use crate::op::{Matmul, Shape, Workload};

type Handle = *mut c_void;

/// Far more than three tensors and a graph take.
const CONTEXT_BYTES: usize = 1 << 20;
/// More than a `ggml_tensor` has.
const MOST_TENSOR_WORDS: usize = 64;
const TYPE_F32: c_int = 0;

#[repr(C)]
struct InitParams {
    mem_size: usize,
    mem_buffer: Handle,
    no_alloc: bool,
}

functions! { Base in "libggml-base.so.0" {
    fn ggml_version() -> *const c_char;
    fn ggml_init(InitParams) -> Handle;
    fn ggml_free(Handle);
    fn ggml_new_tensor_2d(Handle, c_int, i64, i64) -> Handle;
    fn ggml_mul_mat(Handle, Handle, Handle) -> Handle;
    fn ggml_new_graph(Handle) -> Handle;
    fn ggml_build_forward_expand(Handle, Handle);
    fn ggml_get_data(Handle) -> *mut u8;
    fn ggml_backend_free(Handle);
    fn ggml_backend_get_device(Handle) -> Handle;
    fn ggml_backend_supports_op(Handle, Handle) -> bool;
    fn ggml_backend_graph_compute(Handle, Handle) -> c_int;
    fn ggml_backend_reg_get_proc_address(Handle, *const c_char)
        -> Option<unsafe extern "C" fn(Handle) -> *const Handle>;
    fn ggml_backend_cpu_buffer_type() -> Handle;
    fn ggml_backend_buft_name(Handle) -> *const c_char;
    fn ggml_backend_buft_get_alloc_size(Handle, Handle) -> usize;
    fn ggml_backend_alloc_ctx_tensors_from_buft(Handle, Handle) -> Handle;
    fn ggml_backend_buffer_free(Handle);
    fn ggml_backend_tensor_set(Handle, *const u8, usize, usize);
}}

functions! { CpuBackend in "libggml-cpu.so.0" {
    fn ggml_backend_cpu_init() -> Handle;
    fn ggml_backend_cpu_reg() -> Handle;
    fn ggml_backend_cpu_set_n_threads(Handle, c_int);
}}

pub(super) struct Ggml {
    base: Base,
    cpu: CpuBackend,
}

/// The `ggml_type` of the formats whose bytes are the same as ours.
fn weight_type(format: Format) -> Option<c_int> {
    TensorType::of(format).filter(|_| !format.has_tensor_scale()).map(|own| own.id as c_int)
}

impl Ggml {
    pub(super) fn load(folder: &std::path::Path) -> Result<Self, String> {
        Ok(Self { base: Base::load(folder)?, cpu: CpuBackend::load(folder)? })
    }

    pub(super) fn peers(&'static self, workload: &Workload, team: &OpenMpTeam) -> Vec<Peer> {
        let (Shape::Matmul(shape), Some(weight_type)) =
            (workload.shape(), weight_type(workload.format()))
        else {
            return Vec::new();
        };
        let is_whole = shape.k.is_multiple_of(workload.format().block_elements() as u64);
        if !is_whole || shape.batch > 1 || shape.bias {
            return Vec::new();
        }
        let text = |text: *const c_char| {
            // SAFETY: ggml's names are static strings.
            unsafe { CStr::from_ptr(text) }.to_string_lossy()
        };
        // SAFETY: each buffer type is one of the CPU backend's, and the blocks are whole.
        let peer = |(index, buffer_type)| unsafe {
            let product = Product::new(self, team, shape, weight_type, buffer_type, index > 0)?;
            let (version, buffer) =
                ((self.base.ggml_version)(), (self.base.ggml_backend_buft_name)(buffer_type));
            Some((format!("ggml {}, {}", text(version), text(buffer)), Box::new(product) as _))
        };
        self.buffer_types().into_iter().enumerate().filter_map(peer).collect()
    }

    /// The plain one, and then those that repack.
    fn buffer_types(&self) -> Vec<Handle> {
        let Self { base, cpu } = self;
        // SAFETY: the list of extra types ends with a null.
        unsafe {
            let mut types = vec![(base.ggml_backend_cpu_buffer_type)()];
            let name = c"ggml_backend_dev_get_extra_bufts".as_ptr();
            let list = (base.ggml_backend_reg_get_proc_address)((cpu.ggml_backend_cpu_reg)(), name);
            let backend = (cpu.ggml_backend_cpu_init)();
            if let Some(list) = list.map(|list| list((base.ggml_backend_get_device)(backend))) {
                types.extend((0..).map(|index| *list.add(index)).take_while(|one| !one.is_null()));
            }
            (base.ggml_backend_free)(backend);
            types
        }
    }
}

struct Product {
    base: &'static Base,
    team: OpenMpTeam,
    needs: Needs,
    backend: Handle,
    /// Those of the weights, and those of the rest.
    contexts: [Handle; 2],
    buffers: [Handle; 2],
    graph: Handle,
    weights: Handle,
    /// Where x, the weights and the output each keep the address of their data.
    data_fields: [*mut *const u8; 3],
}

// SAFETY: a program that has a team is only ever used by the calling thread.
unsafe impl Sync for Product {}

impl Product {
    /// `None` if the buffer type does not take these weights.
    ///
    /// # Safety
    /// The types are ggml's, and k is whole blocks.
    unsafe fn new(
        Ggml { base, cpu }: &'static Ggml,
        team: &OpenMpTeam,
        shape: Matmul,
        weight_type: c_int,
        buffer_type: Handle,
        repacks: bool,
    ) -> Option<Self> {
        let [m, n, k] = [shape.m, shape.n, shape.k].map(|size| size as usize);
        let null = std::ptr::null_mut();
        // SAFETY: every handle is used as ggml's headers say, and is freed by `drop`.
        unsafe {
            let params =
                || InitParams { mem_size: CONTEXT_BYTES, mem_buffer: null, no_alloc: true };
            let contexts = [(); 2].map(|()| (base.ggml_init)(params()));
            let weights = (base.ggml_new_tensor_2d)(contexts[0], weight_type, k as i64, n as i64);
            let x = (base.ggml_new_tensor_2d)(contexts[1], TYPE_F32, k as i64, m as i64);
            let y = (base.ggml_mul_mat)(contexts[1], weights, x);
            let graph = (base.ggml_new_graph)(contexts[1]);
            (base.ggml_build_forward_expand)(graph, y);
            let types = [buffer_type, (base.ggml_backend_cpu_buffer_type)()];
            let allocate = base.ggml_backend_alloc_ctx_tensors_from_buft;
            let buffers = [0, 1].map(|index| allocate(contexts[index], types[index]));
            let backend = (cpu.ggml_backend_cpu_init)();
            (cpu.ggml_backend_cpu_set_n_threads)(backend, team.count() as c_int);
            let weight_bytes = (base.ggml_backend_buft_get_alloc_size)(buffer_type, weights);
            let input_bytes = [4 * m * k, weight_bytes, 0, 0];
            let needs = Needs { input_bytes, output_bytes: 4 * m * n, ..Needs::default() };
            let (team, data_fields) = (team.clone(), [null.cast(); 3]);
            let mut product =
                Self { base, team, needs, backend, contexts, buffers, graph, weights, data_fields };
            if buffers.contains(&null) || (repacks && !(base.ggml_backend_supports_op)(backend, y))
            {
                return None;
            }
            // ggml has no call that moves a tensor, and the field's place differs between versions.
            for (field, tensor) in product.data_fields.iter_mut().zip([x, weights, y]) {
                let data = (base.ggml_get_data)(tensor).cast_const();
                let mut words = (0..MOST_TENSOR_WORDS).map(|i| tensor.cast::<*const u8>().add(i));
                *field = words.find(|word| word.read() == data)?;
            }
            Some(product)
        }
    }
}

impl CpuProgram for Product {
    fn needs(&self) -> Needs {
        self.needs.clone()
    }

    fn lay_out(&self, tensors: &[Tensor], index: usize, to: &mut [u8]) {
        let tensor = &tensors[index];
        if index == 0 {
            let rows = (0..tensor.rows()).flat_map(|row| row_as_f32(tensor, row));
            let values = to.as_chunks_mut().0.iter_mut().zip(rows);
            return values.for_each(|(bytes, value)| *bytes = value.to_le_bytes());
        }
        let mut stored = vec![0; tensor.rows() * tensor.row_bytes()];
        copy_rows(tensor, &mut stored);
        // SAFETY: `to` has the size that the buffer type asked for.
        unsafe {
            self.data_fields[1].write(to.as_mut_ptr());
            (self.base.ggml_backend_tensor_set)(self.weights, stored.as_ptr(), 0, stored.len());
        }
    }

    fn read_output(&self, output: &Operand, _: &[Tensor], bytes: Vec<u8>) -> Result<Tensor> {
        convert_output(output, &bytes, |_, _, word| f32::from_le_bytes(word))
    }

    fn team(&self) -> Option<&OpenMpTeam> {
        Some(&self.team)
    }

    unsafe fn run(&self, operands: &Operands, _: usize, _: usize) {
        let places = [operands.inputs[0], operands.inputs[1], operands.output];
        // SAFETY: the operands have the sizes of the tensors.
        let status = unsafe {
            self.data_fields.iter().zip(places).for_each(|(field, place)| field.write(place));
            (self.base.ggml_backend_graph_compute)(self.backend, self.graph)
        };
        assert_eq!(status, 0, "ggml failed at a product that it had agreed to");
    }
}

impl Drop for Product {
    fn drop(&mut self) {
        // SAFETY: each was made by `new`, and ggml frees a null buffer as nothing.
        unsafe {
            (self.base.ggml_backend_free)(self.backend);
            self.buffers.iter().for_each(|buffer| (self.base.ggml_backend_buffer_free)(*buffer));
            self.contexts.iter().for_each(|context| (self.base.ggml_free)(*context));
        }
    }
}
