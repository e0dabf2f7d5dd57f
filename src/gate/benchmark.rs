//! Times our kernels beside the probes and other libraries, in the same shuffled rounds.
//!
//! It gives ratios and no verdict: speed is a goal, where the gate's assertions are promises.

use serde::Serialize;

use super::experiment::{Experiment, NEVER_SETTLED, Sampler, Task};
use crate::device::{DeviceState, Level, MeasuredRoofs, Probe, Target, Unit};
use crate::error::{Error, Result};
use crate::format::Tensor;
use crate::kernel::{Backend, Job, Kernel, PEER_PREFIX};
use crate::op::{Family, Workload};
use crate::timing::{Estimate, Samples};
use crate::units::Seconds;

const SCHEMA: u32 = 1;
const ROUNDS: usize = 30;
/// How far a peer's integer product may be from ours, as a share of the outputs' size.
const SAME_ROUNDING_SHARE: f64 = 0.01;
/// Two roundings of x to 8 bits differ by about 0.8%, and the worst of a million outputs by five times that.
const OTHER_ROUNDING_SHARE: f64 = 0.05;

/// Each workload's time, its share of the measured roof, and its speed against other
/// libraries. It serialises as `bench --json` prints it, and displays as a table.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Benchmark {
    schema: u32,
    pub(crate) device: DeviceState,
    pub(crate) rows: Vec<Row>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Row {
    pub workload: Workload,
    pub variant: String,
    pub unit: Unit,
    pub measured_s: Option<Seconds>,
    pub bound_s: Option<Seconds>,
    pub roof_fraction: Option<f64>,
    /// The fastest of `peers`, whose figures follow.
    pub peer: Option<String>,
    pub peer_s: Option<Seconds>,
    pub speed_over_peer: Option<f64>,
    pub peers: Vec<Peer>,
    /// Against the naive kernel, where a device has one.
    pub speed_over_naive: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Peer {
    name: String,
    measured_s: Option<Seconds>,
    /// The median over the rounds of the peer's time over ours: above 1, ours is faster.
    speed_over_peer: Option<f64>,
}

/// A workload, our kernel for it, its peers, and any naive kernel.
type Entry<'a> = (&'a Workload, &'a Kernel, Vec<Kernel>, Option<&'a Kernel>);
/// The jobs of those kernels.
type Jobs = (usize, Vec<usize>, Option<usize>);

impl Benchmark {
    pub(super) fn run(
        backend: &mut dyn Backend,
        workloads: &[Workload],
        mut report: impl FnMut(usize, &str),
    ) -> Result<Self> {
        let device = backend.state();
        if device.emulated {
            return Err(Error::unavailable(
                "the device is emulated, so it has no speed to measure",
            ));
        }
        let mut families: Vec<Family> = workloads.iter().map(Workload::family).collect();
        families.sort_unstable();
        families.dedup();
        workloads.iter().try_for_each(|workload| backend.check_fits(workload))?;
        let kernels = backend.kernels(&families)?;
        backend.self_test()?;
        backend.size_pools()?;
        let mut entries = Vec::new();
        for workload in workloads {
            report(1, &format!("verifying {workload}"));
            let kernel = Kernel::select(&kernels, workload).ok_or_else(|| {
                Error::input(format!("{} has no kernel for {workload}", device.id))
            })?;
            let peers = backend.peers(kernel, workload)?;
            let entry = (workload, kernel, peers, backend.yardstick(&kernels, workload));
            verify(backend, &entry)?;
            entries.push(entry);
        }
        let mut rows = Vec::new();
        for family in families {
            let own: Vec<&Entry> =
                entries.iter().filter(|entry| entry.1.family == family).collect();
            report(own.len(), &format!("timing {family}"));
            rows.extend(time_family(backend, &own)?);
        }
        rows.sort_by_key(|row| workloads.iter().position(|workload| *workload == row.workload));
        Ok(Self { schema: SCHEMA, device, rows })
    }
}

fn verify(backend: &mut dyn Backend, (workload, kernel, peers, naive): &Entry) -> Result<()> {
    let inputs = workload.seeded_inputs()?;
    let ours = backend.run(kernel, workload, &inputs)?;
    let wrong =
        |one: &Kernel, why| Error::device(format!("{workload}: `{}` is wrong: {why}", one.variant));
    workload.verify(&inputs, &ours).map_err(|why| wrong(kernel, why))?;
    let format = workload.format();
    // ggml gives x one scale for a whole block of a K-quant, where we have one for each sub-block.
    let is_rounded_otherwise = format.quant().is_some_and(|quant| quant.scale_bits > 0);
    let share = if is_rounded_otherwise { OTHER_ROUNDING_SHARE } else { SAME_ROUNDING_SHARE };
    for other in peers.iter().chain(*naive) {
        let theirs = backend.run(other, workload, &inputs)?;
        match workload.verify(&inputs, &theirs) {
            // The reference quantises x exactly as we do, and a peer may round its scales.
            Err(_) if format.has_integer_codes() && nearly_agree(&ours, &theirs, share) => {}
            checked => checked.map_err(|why| wrong(other, why))?,
        }
    }
    Ok(())
}

/// Whether no element differs by more than this share of their root mean square.
fn nearly_agree(ours: &Tensor, theirs: &Tensor, share: f64) -> bool {
    let values =
        |tensor: &Tensor| (0..tensor.rows()).flat_map(|row| tensor.row_values(row)).collect();
    let (ours, theirs): (Vec<f64>, Vec<f64>) = (values(ours), values(theirs));
    let mean_square = ours.iter().map(|value| value * value).sum::<f64>() / ours.len() as f64;
    ours.iter().zip(theirs).all(|(own, other)| (own - other).abs() <= share * mean_square.sqrt())
}

fn time_family(backend: &mut dyn Backend, entries: &[&Entry]) -> Result<Vec<Row>> {
    let is_needed = |probe: &Probe| match probe.target {
        Target::Bandwidth { level, .. } => level == Level::Dram,
        Target::Rate { unit, .. } => entries.iter().any(|entry| entry.1.unit == unit),
        Target::Launch => false,
    };
    let mut experiment =
        Experiment::new(backend.probes().into_iter().filter(is_needed).collect(), None);
    let add = |(workload, kernel, peers, naive): &&Entry| {
        let mut add = |kernel: &Kernel| {
            experiment.add(Task::Backend(Job::Kernel(kernel.clone(), (*workload).clone()).into()))
        };
        (add(kernel), peers.iter().map(&mut add).collect(), naive.map(add))
    };
    let jobs: Vec<Jobs> = entries.iter().map(add).collect();
    let (pacer, round) =
        (experiment.rate_probe(entries[0].1.unit)?, Vec::from_iter(0..experiment.tasks.len()));
    let mut sampler = Sampler::new(backend.state().size.is_gpu());
    if !sampler.visit(backend, None, &mut experiment, pacer, &vec![round; ROUNDS])? {
        return Err(Error::unavailable(NEVER_SETTLED));
    }
    let (samples, roofs) = (&experiment.samples, experiment.usual_roofs());
    Ok(entries.iter().zip(jobs).map(|(entry, jobs)| row(entry, jobs, samples, &roofs)).collect())
}

fn row(
    (workload, kernel, peers, _): &Entry,
    (ours, theirs, naive): Jobs,
    samples: &Samples,
    roofs: &MeasuredRoofs,
) -> Row {
    let time = |job| sure_median(samples.clean(job).map(|one| one.time_s)).map(Seconds::new);
    let measured_s = time(ours);
    let bound_s = roofs.bound(workload, kernel.unit);
    let speed_over = |other: usize| {
        let in_round = |round| samples.clean(ours).find(|own| own.round == round);
        sure_median(
            samples.clean(other).filter_map(|one| Some(one.time_s / in_round(one.round)?.time_s)),
        )
    };
    let peer = |(peer, job): (&Kernel, usize)| Peer {
        name: peer.variant.trim_start_matches(PEER_PREFIX).to_owned(),
        measured_s: time(job),
        speed_over_peer: speed_over(job),
    };
    let peers: Vec<Peer> = peers.iter().zip(theirs).map(peer).collect();
    // A peer with too few clean samples may be the fastest, so it then stands in the row.
    let speed = |peer: &Peer| peer.speed_over_peer.unwrap_or(0.0);
    let fastest = peers.iter().min_by(|a, b| speed(a).total_cmp(&speed(b)));
    Row {
        workload: (*workload).clone(),
        variant: kernel.variant.clone(),
        unit: kernel.unit,
        measured_s,
        bound_s,
        roof_fraction: bound_s.zip(measured_s).map(|(bound, time)| bound / time),
        peer: fastest.map(|peer| peer.name.clone()),
        peer_s: fastest.and_then(|peer| peer.measured_s),
        speed_over_peer: fastest.and_then(|peer| peer.speed_over_peer),
        speed_over_naive: naive.and_then(speed_over),
        peers,
    }
}

/// `None` of too few values for the gate to judge by.
fn sure_median(values: impl Iterator<Item = f64>) -> Option<f64> {
    Estimate::of(&Vec::from_iter(values)).map(|estimate| estimate.median)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::Format;
    use crate::kernel::Device;

    #[rstest::rstest]
    #[case("gemv:n=72,k=131", 6)]
    #[case("gemv:n=72,k=128,format=f16", 1)]
    #[case("gemv:n=72,k=128,format=q8_0", 1)]
    #[case("gemv:n=72,k=128,format=q4_0", 1)]
    #[case("gemv:n=72,k=512,format=q6_k", 1)]
    #[case("gemm:m=7,n=48,k=512,format=q4_k", 1)]
    #[case("gemm:m=7,n=48,k=128,format=q8_0", 1)]
    #[case("gemm:m=7,n=45,k=131", 5)]
    #[case::wherever_one_is_exact("gemm:m=7,n=45,k=131,format=int8", 0)]
    #[case("add:n=1001", 1)]
    #[case("softmax:rows=5,cols=77", 1)]
    #[case("layernorm:rows=5,cols=77", 1)]
    #[case("rmsnorm:rows=5,cols=77", 1)]
    #[case("conv2d:batch=2,c_in=5,h=9,w=11,c_out=19,kernel=3x2,stride=2,pad=1,dilation=2", 2)]
    #[ignore = "needs the peers, in the folder that ROOFTEST_PEERS names"]
    fn the_cpus_peers_do_our_job(#[case] workload: Workload, #[case] least_peers: usize) {
        let threads = Device::Cpu.thread_counts(None).unwrap().pop().flatten();
        let mut backend = Device::Cpu.open(threads).unwrap();
        let kernels = backend.kernels(&[workload.family()]).unwrap();
        let kernel = Kernel::select(&kernels, &workload).unwrap();
        let peers = backend.peers(kernel, &workload).unwrap();
        assert!(peers.len() >= least_peers, "{peers:?}");
        verify(&mut *backend, &(&workload, kernel, peers, None)).unwrap();
    }

    #[test]
    fn one_wrong_or_unwritten_element_is_no_agreement() {
        let row = |last| Tensor::encoded(Format::F32, &[10.0, -10.0, 10.0, last], 4).unwrap();
        let agree = [10.09, 10.11, f32::MAX].map(|last| nearly_agree(&row(10.0), &row(last), 0.01));
        assert_eq!(agree, [true, false, false]);
        let unwritten = Tensor::from_codes(Format::F32, 1, 4, vec![0xff; 16]).unwrap();
        assert!(!nearly_agree(&row(10.0), &unwritten, 0.01));
    }
}
