//! The error of the real kernels, against what the scalar codecs say that it can and should be.

use crate::backend::cpu::isa::select::InstructionSet;
use crate::device::Unit;
use crate::format::{Format, Tensor};
use crate::kernel::cpu::device::Cpu;
use crate::kernel::interface::Backend;
use crate::kernel::variant::Kernel;
use crate::op::{Family, GaussianProduct, Matmul, Op, Shape, Workload};

/// The RMS of so many errors is known to about 2%.
const OUTPUTS: usize = 1024;
/// No block size divides it.
const K: usize = 330;

#[test]
fn gemv_stays_within_the_worst_case_and_near_the_expected_error() {
    InstructionSet::available().into_iter().for_each(check_every_format);
}

fn check_every_format(set: InstructionSet) {
    let product = GaussianProduct::new(OUTPUTS, K);
    let exact: Vec<f64> = product.rows().map(Iterator::sum).collect();
    let topology = crate::backend::cpu::this_machine();
    let cpus = topology.cpus()[..1].to_vec();
    let mut cpu = Cpu::new(set, topology, cpus).unwrap();
    for family @ Family { format, act, .. } in Family::runnable().filter(|f| f.op == Op::Gemv) {
        let shape = Shape::Matmul(Matmul::gemv(OUTPUTS as u64, K as u64));
        let workload = Workload::new(shape, format, act).unwrap();
        let kernels = cpu.kernels(&[family]).unwrap();
        let kernel = Kernel::select(&kernels, &workload).unwrap();
        let inputs = [(act, &product.x), (format, &product.weights)]
            .map(|(format, values)| Tensor::encoded(format, values, K).unwrap());
        let y = cpu.run(kernel, &workload, &inputs).unwrap().row_values(0);

        let errors = product.errors(family, kernel.unit == Unit::DotI8).unwrap();
        let observed = || y.iter().zip(&exact).map(|(y, exact)| (y - exact).abs());
        for (observed, error) in observed().zip(&errors) {
            assert!(observed <= error.worst_case(), "{format}: {observed} against {error:?}");
        }
        // Nothing is quantised in f32, and the order of a sum is the kernel's own affair.
        if format != Format::F32 {
            let expected = product.relative(errors.iter().map(|error| error.expected()));
            let ratio = expected / product.relative(observed());
            println!("{format}: the expected error is {ratio:.3} of the observed one");
            assert!((ratio - 1.0).abs() <= 0.15, "{format}: {ratio}");
        }
    }
}
