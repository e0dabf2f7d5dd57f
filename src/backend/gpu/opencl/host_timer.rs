//! Times a device that is this machine's CPU, on one of its compute units.
//!
//! The runtime's workers are not our threads, but a native kernel runs on one. So one before and
//! one after a sample pin that worker, and see whether it kept its core in between.

use std::ffi::c_void;
use std::ptr;
use std::sync::OnceLock;

use ocl::core::{self, CommandExecutionStatus, CommandQueue, Event, ProfilingInfo};
use ocl::ffi;

use super::api::{Doing, NO_EVENT, number};
use crate::backend::cpu::{Reading, issue_ratio, pin_to_best_core};
use crate::error::Result;
use crate::timing::{Disturbance, Sample};
use crate::units::Seconds;

/// One compute unit of a CPU, if its runtime can part it and has native kernels.
pub(super) fn one_unit_of(device: ocl::Device) -> Result<Option<ocl::Device>> {
    if number(device, ffi::CL_DEVICE_EXECUTION_CAPABILITIES)? & ffi::CL_EXEC_NATIVE_KERNEL == 0 {
        return Ok(None);
    }
    if number(device, ffi::CL_DEVICE_MAX_COMPUTE_UNITS)? == 1 {
        return Ok(Some(device));
    }
    let by_counts = [ffi::CL_DEVICE_PARTITION_BY_COUNTS as isize, 1, 0, 0];
    let mut unit = ptr::null_mut();
    // SAFETY: the list of counts and that of properties each end with a zero, and there is room for
    // the one device. It is never released, so it outlives whatever uses it.
    unsafe {
        let (whole, parts) = (device.as_raw(), by_counts.as_ptr());
        let status = ffi::clCreateSubDevices(whole, parts, 1, &mut unit, ptr::null_mut());
        Ok((status == 0).then(|| core::DeviceId::from_raw(unit).into()))
    }
}

/// The time of all that `calls` queues. None of it starts until all of it is queued.
pub(super) fn sample(queue: &CommandQueue, calls: &dyn Fn() -> Result<()>) -> Result<Sample> {
    let readings = [OnceLock::new(), OnceLock::new()];
    let hold = core::create_user_event(queue).doing("to create an event")?;
    let queue_all = || -> Result<[Event; 2]> {
        core::enqueue_marker_with_wait_list(queue, Some(&hold), NO_EVENT, None)
            .doing("to hold its queue")?;
        // SAFETY: the queue is finished below, whatever fails, and `readings` outlives that.
        let start = unsafe { queue_reading(queue, &readings[0]) }?;
        calls()?;
        // SAFETY: as above.
        Ok([start, unsafe { queue_reading(queue, &readings[1]) }?])
    };
    let events = queue_all();
    core::set_user_event_status(&hold, CommandExecutionStatus::Complete)
        .doing("to release its queue")?;
    core::finish(queue).doing("while running a kernel")?;
    let [start, end] = events?;
    let both = readings[0].get().zip(readings[1].get());
    let kept_its_core = both.is_some_and(|(start, end)| !end.0.was_preempted_since(start.0));
    Ok(Sample {
        time: time_between((&start, ProfilingInfo::End), (&end, ProfilingInfo::Start))?,
        clock_hz: None,
        issue_ratio: both.map(|(start, end)| (start.1 + end.1) / 2.0),
        disturbance: (!kept_its_core).then_some(Disturbance::Preempted),
    })
}

/// # Safety
/// `slot` must live until the queue has finished.
unsafe fn queue_reading(queue: &CommandQueue, slot: &OnceLock<(Reading, f64)>) -> Result<Event> {
    extern "C" fn read(argument: *mut c_void) {
        pin_to_best_core();
        // SAFETY: the runtime passes its copy of the pointer below, whose target is still alive.
        let slot = unsafe { &*argument.cast::<*const OnceLock<(Reading, f64)>>().read_unaligned() };
        let _ = slot.set((Reading::now(), issue_ratio()));
    }
    let (mut argument, mut event) = (ptr::from_ref(slot), ptr::null_mut());
    let (bytes, argument) = (size_of_val(&argument), ptr::from_mut(&mut argument).cast());
    let (memory, places, waits) = (ptr::null(), ptr::null(), ptr::null());
    // SAFETY: the runtime copies the argument before it returns, and the event is then ours.
    unsafe {
        ffi::clEnqueueNativeKernel(
            queue.as_ptr(),
            Some(read),
            argument,
            bytes,
            0,
            memory,
            places,
            0,
            waits,
            &mut event,
        )
        .doing("to queue a native kernel")?;
        Ok(Event::from_raw_create_ptr(event))
    }
}

/// From one moment of a finished command to one of another, by the device's own clock.
pub(super) fn time_between(
    start: (&Event, ProfilingInfo),
    end: (&Event, ProfilingInfo),
) -> Result<Seconds> {
    let nanoseconds = |(event, moment): (&Event, ProfilingInfo)| {
        let time = core::get_event_profiling_info(event, moment).and_then(|time| time.time());
        time.map(i128::from).doing("to read the event timer")
    };
    Ok(Seconds::new((nanoseconds(end)? - nanoseconds(start)?) as f64 / 1e9))
}
