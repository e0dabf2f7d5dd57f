//! A user's own OpenCL launch under `KernelTest`. Its times are printed, and none is asserted.

use std::cell::RefCell;
use std::time::Duration;

use ocl::enums::ProfilingInfo;
use ocl::{Buffer, CommandQueueProperties, Event, Kernel, Platform, ProQue};
use rooftest::{Call, Device, KernelTest, Verdict, Work};

const SOURCE: &str = "kernel void saxpy(global const float *x, global float *y) {
    size_t at = get_global_id(0);
    vstore16(vload16(at, y) + 0.5f * vload16(at, x), at, y);
}";
const LANES: usize = 16;

/// The kernel on operands of its own, and its `y`.
fn saxpy(queue: &ProQue, n: usize) -> (Kernel, Buffer<f32>) {
    let filled = |value| {
        let values = vec![value; n];
        queue.buffer_builder::<f32>().len(n).copy_host_slice(&values).build().unwrap()
    };
    let (x, y) = (filled(1.0), filled(2.0));
    (queue.kernel_builder("saxpy").global_work_size(n / LANES).arg(&x).arg(&y).build().unwrap(), y)
}

fn launch(kernel: &Kernel) -> ocl::Result<Duration> {
    let mut event = Event::empty();
    #[expect(unsafe_code)]
    // SAFETY: each work-item touches its own vector of two buffers that have one for each.
    unsafe { kernel.cmd().enew(&mut event).enq() }?;
    event.wait_for()?;
    let at_ns = |moment| Ok::<_, ocl::Error>(event.profiling_info(moment)?.time()?);
    Ok(Duration::from_nanos(at_ns(ProfilingInfo::End)? - at_ns(ProfilingInfo::Start)?))
}

#[test]
#[ignore = "needs PoCL; `.ci/run opencl` runs it"]
fn a_launch_is_judged_by_the_time_that_its_event_reports() {
    const ELEMENTS: usize = 1 << 20;
    // Before any OpenCL call of ours, so that PoCL starts the one worker whose roofs are measured.
    let device: Device = "opencl:pocl".parse().unwrap();
    let is_pocl = |platform: &Platform| platform.name().unwrap().contains("Portable Computing");
    let queue = ProQue::builder()
        .platform(Platform::list().into_iter().find(is_pocl).unwrap())
        .queue_properties(CommandQueueProperties::PROFILING_ENABLE)
        .src(SOURCE)
        .dims(1)
        .build()
        .unwrap();
    let (kernel, y) = saxpy(&queue, ELEMENTS);
    launch(&kernel).unwrap();
    let mut output = vec![0.0; ELEMENTS];
    y.read(&mut output).enq().unwrap();
    assert!(output.iter().all(|value| *value == 2.5));

    let (queue, reported_s) = (&queue, &RefCell::new(Vec::new()));
    let call = |n: usize| {
        Call::cold(Work::new(n, 2 * n as u64, 12 * n as u64), move || {
            let (kernel, _) = saxpy(queue, n);
            move || {
                let time = launch(&kernel)?;
                reported_s.borrow_mut().extend((n == ELEMENTS).then_some(time.as_secs_f64()));
                ocl::Result::Ok(time)
            }
        })
    };
    let test = KernelTest::new("saxpy").device(device).case(call(ELEMENTS)).floor(0.3);
    let run = test.calibrate_on([1 << 18, 1 << 19, 1 << 22].map(call)).run().unwrap();
    println!("{run}");

    let (case, reported_s) = (&run.cases()[0], reported_s.borrow());
    assert_eq!(run.device_id(), device.to_string());
    assert!(case.name().ends_with("::saxpy::1048576"), "{run}");
    let [least_s, most_s] =
        [f64::min, f64::max].map(|end| reported_s.iter().copied().reduce(end).unwrap());
    match case.measured() {
        Some(time) => assert!((least_s..=most_s).contains(&time.get()), "{run}"),
        None => assert_eq!(case.verdict(), Verdict::Inconclusive, "{run}"),
    }
}
