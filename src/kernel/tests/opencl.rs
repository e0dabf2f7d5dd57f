//! Steps and the search for a tile, on a real OpenCL device.

use super::gpu_steps::step;
use crate::backend::gpu::driver::Class;
use crate::backend::gpu::opencl::OpenCl;
use crate::format::Format;
use crate::kernel::Backend;
use crate::kernel::gpu::device::Gpu;
use crate::kernel::interface::Request;
use crate::kernel::matmul::opencl_variants::{candidate_tiles, tiled};
use crate::kernel::variant::Kernel;
use crate::op::{Family, Op};

/// A bound that no timing noise can cross: 200 layers against one.
#[test]
#[ignore = "needs an OpenCL device; `.ci/run opencl` runs it"]
fn a_step_of_hundreds_of_launches_is_timed_whole() {
    let mut backend = crate::Device::OpenCl(0).open(None).unwrap();
    let jobs = [1, 200].map(|layers| step(backend.as_mut(), layers, 0));
    backend.prepare(&jobs).unwrap();
    let round = [0, 1].map(|job| Request { job, calls: 1 });
    let samples = backend.time(&round.repeat(5)).unwrap();
    let best = |job| {
        samples.iter().skip(job).step_by(2).map(|one| one.time.get()).fold(f64::MAX, f64::min)
    };
    assert!(best(1) > 20.0 * best(0), "{samples:?}");
}

#[test]
#[ignore = "needs an OpenCL device; `.ci/run opencl` runs it"]
fn an_unknown_gpu_searches_for_one_tile_unless_a_profile_has_one() {
    let open = || OpenCl::open(0, Some(Class::OtherGpu)).unwrap();
    let family = Family::new(Op::Gemm, Format::F32);
    let names = |stored: &[&Kernel]| -> Vec<String> {
        let mut gpu = Gpu::new(open()).unwrap();
        gpu.adopt(stored);
        gpu.kernels(&[family]).unwrap().into_iter().map(|kernel| kernel.variant).collect()
    };
    let device = crate::backend::gpu::driver::Driver::capabilities(&open());
    let candidates = candidate_tiles(device).into_iter();
    let candidates: Vec<Kernel> =
        candidates.map(|tile| tiled(tile, device).into_kernel(family)).collect();

    let searched = names(&[]);
    assert!(candidates.iter().any(|one| one.variant == searched[0]), "{searched:?}");
    assert_eq!(searched[1..], ["tiled_16x64", "naive"]);

    let loser = candidates.iter().rfind(|one| one.variant != searched[0]).unwrap();
    let stored = crate::file::parse_yaml(&crate::file::to_yaml(loser).unwrap(), "").unwrap();
    assert_eq!(names(&[&stored]), [&loser.variant, "tiled_16x64", "naive"]);
}
