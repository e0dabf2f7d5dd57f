//! What a Jetson says of itself without root. Nothing here writes to the board.
//!
//! CUDA's memory clock and bus width are wrong on a Jetson, and its top clock ignores the power
//! mode, so only its count of multiprocessors is used.

mod module;
mod power_mode;
mod sensors;
mod sysfs;
#[cfg(all(test, unix))]
mod tests;

use std::path::{Path, PathBuf};

use self::module::{Module, Release};
use self::power_mode::{PowerMode, PowerModes};
use crate::device::{DeviceState, Spec};

/// The GPU's devfreq node on a Nano, a Xavier, an Orin under JetPack 5 and 6, and a Thor.
const GPU_NODES: [&str; 5] =
    ["57000000.gpu", "17000000.gv11b", "17000000.ga10b", "17000000.gpu", "gpu-gpc-0"];
/// JetPack 7 shows the memory clock to all; before it, only root can read it.
const MEMORY_CLOCKS: [&str; 2] =
    ["sys/class/devfreq/bwmgr/cur_freq", "sys/kernel/debug/bpmp/debug/clk/emc/rate"];
const MEMORY_CLOCK_LIMIT: &str = "sys/class/devfreq/bwmgr/max_freq";
/// Clocks move in steps, so a limit is met by the nearest step and not exactly.
const CLOCK_SLACK: f64 = 0.03;
/// A few degrees under the point at which a Xavier or an Orin starts to throttle.
const HOT_CELSIUS: f64 = 90.0;
/// Jetson Linux 34 is the first release of JetPack 5, and the first with CUDA 11.4.
const OLDEST_RELEASE: u32 = 34;

#[derive(Debug)]
pub(crate) struct Jetson {
    root: PathBuf,
    module: Module,
    gpu_node: Option<PathBuf>,
    throttle_counters: Vec<PathBuf>,
    heat_alert: Option<PathBuf>,
}

/// The limits that the board has now. The clocks just now are lower whenever it idles.
struct Limits {
    modes: PowerModes,
    gpu_min_hz: Option<f64>,
    gpu_max_hz: Option<f64>,
    memory_max_hz: Option<f64>,
}

impl Jetson {
    /// `root` is `/` outside tests. A container may hide the device tree and still show the GPU.
    pub(crate) fn detect(root: &Path) -> Option<Self> {
        let module = Module::read(root);
        let nodes = GPU_NODES.iter().map(|node| root.join("sys/class/devfreq").join(node));
        let gpu_node = nodes.into_iter().find(|node| node.is_dir());
        (module.is_tegra() || gpu_node.is_some()).then(|| Self {
            root: root.to_owned(),
            module,
            gpu_node,
            throttle_counters: sensors::throttle_counters(root),
            heat_alert: sensors::heat_alert(root),
        })
    }

    /// The GPU's clock just now.
    pub(crate) fn gpu_clock_hz(&self) -> Option<f64> {
        self.gpu_hz("cur_freq")
    }

    /// Over-current events since boot. A partial sum could hide a rise, so it is all or none.
    pub(crate) fn throttle_events(&self) -> Option<u64> {
        let counts = self.throttle_counters.iter().map(sysfs::number::<u64>);
        counts.reduce(|sum, count| sum?.checked_add(count?))?
    }

    /// Whether heat is holding the GPU's clock down just now.
    pub(crate) fn is_throttled_by_heat(&self) -> bool {
        self.heat_alert.as_ref().and_then(sysfs::number::<u32>).is_some_and(|state| state > 0)
    }

    /// Sets the name and adds settings, readings and warnings. `sm_count` is CUDA's, which
    /// follows the power mode.
    // Only CUDA calls it, and its tests need no GPU.
    #[cfg_attr(not(feature = "cuda"), allow(dead_code))]
    pub(crate) fn describe(&self, sm_count: u32, state: &mut DeviceState) {
        let limits = self.limits();
        let release = Release::read(&self.root);
        let listed = self.listed(&limits);
        let name = listed.as_ref().map(Spec::description).or(self.module.model.as_deref());
        if let Some(name) = name {
            state.name = name.to_owned();
        }
        self.record(state);
        if let Some(listed) = &listed {
            let mhz = |hz: Option<f64>| hz.map(|hz| hz / 1e6);
            let real =
                listed.with_clocks(sm_count, mhz(limits.gpu_max_hz), mhz(limits.memory_max_hz));
            state.readings.extend(datasheet_readings(&real));
            // By what the mode allows, not by what the board has now, which may be held back.
            let due = |mode: &PowerMode| {
                let top_mhz = listed.at_top_clocks().gpu_mhz().unwrap_or(f64::INFINITY);
                let gpu_mhz = mhz(mode.gpu_limit_hz).map(|limit| limit.min(top_mhz));
                listed.with_clocks(sm_count, gpu_mhz, mhz(mode.memory_limit_hz)).datasheet()
            };
            state.datasheet =
                limits.modes.current.as_ref().filter(|mode| mode.name.is_some()).map(due);
        }
        state.warnings.extend(self.warnings(&limits, listed.as_ref(), release.as_ref()));
    }

    /// Adds the settings and readings of the board, on which its CPU's times depend too.
    pub(crate) fn record(&self, state: &mut DeviceState) {
        let (limits, release) = (self.limits(), Release::read(&self.root));
        let mode = limits.modes.current.as_ref();
        let settings = [
            ("module", self.module.part().map(str::to_owned)),
            ("release", release.as_ref().map(|at| format!("R{}.{}", at.major, at.revision))),
            ("power_mode", mode.map(mode_name)),
            ("gpu_min_mhz", limits.gpu_min_hz.map(megahertz)),
            ("gpu_max_mhz", limits.gpu_max_hz.map(megahertz)),
            ("memory_max_mhz", limits.memory_max_hz.map(megahertz)),
        ];
        state.settings.extend(known(settings));
        self.add_readings(state);
    }

    fn gpu_hz(&self, file: &str) -> Option<f64> {
        sysfs::hertz(self.gpu_node.as_ref()?.join(file))
    }

    fn limits(&self) -> Limits {
        let modes = PowerModes::read(&self.root);
        let of_mode = modes.current.as_ref().and_then(|mode| mode.memory_limit_hz);
        let of_governor = sysfs::hertz(self.root.join(MEMORY_CLOCK_LIMIT));
        Limits {
            modes,
            gpu_min_hz: self.gpu_hz("min_freq"),
            gpu_max_hz: self.gpu_hz("max_freq"),
            memory_max_hz: of_mode.into_iter().chain(of_governor).reduce(f64::min),
        }
    }

    /// The catalog's entry, in the board's mode, or at its top clocks where that is not listed.
    fn listed(&self, limits: &Limits) -> Option<Spec> {
        let mut entries = Spec::with_part(self.module.part()?).map(Spec::at_top_clocks);
        let plain = entries.next()?;
        let is_faster = (limits.gpu_max_hz.zip(plain.gpu_mhz()))
            .is_some_and(|(hz, top_mhz)| hz > top_mhz * 1e6 * (1.0 + CLOCK_SLACK));
        let is_super = is_faster || limits.modes.offers_super() || self.module.says_super();
        let spec = entries.next().filter(|_| is_super).unwrap_or(plain);
        // By name alone: ids differ between modules and releases.
        let mode = limits.modes.current.as_ref().and_then(|mode| mode.name.as_deref());
        let in_mode = mode.and_then(|name| spec.with_mode(name.trim_start_matches("MODE_")).ok());
        Some(in_mode.unwrap_or(spec))
    }

    fn add_readings(&self, state: &mut DeviceState) {
        let memory_hz = MEMORY_CLOCKS.iter().find_map(|file| sysfs::hertz(self.root.join(file)));
        state.readings.extend(known([
            ("gpu_mhz", self.gpu_clock_hz().map(megahertz)),
            ("memory_mhz", memory_hz.map(megahertz)),
            ("throttle_events", self.throttle_events().map(|count| count.to_string())),
        ]));
        for (rail, watts) in sensors::rails_watts(&self.root) {
            state.readings.insert(format!("{}_watts", rail.to_lowercase()), format!("{watts:.2}"));
        }
        let zones = sensors::temperatures_celsius(&self.root);
        for (zone, celsius) in &zones {
            state.readings.insert(format!("{zone}_celsius"), format!("{celsius:.1}"));
        }
        let hottest = zones.iter().max_by(|a, b| a.1.total_cmp(&b.1));
        let heat = if self.is_throttled_by_heat() {
            Some("heat is holding the GPU's clock down".to_owned())
        } else {
            (hottest.filter(|(_, celsius)| *celsius >= HOT_CELSIUS)).map(|(zone, celsius)| {
                format!("the {zone} zone is at {celsius:.0} C, near throttling")
            })
        };
        let remedy = "improve the cooling (`sudo jetson_clocks --fan`) or use a lower power mode";
        state.warnings.extend(heat.map(|heat| format!("{heat}; {remedy}")));
    }

    fn warnings(
        &self,
        limits: &Limits,
        listed: Option<&Spec>,
        release: Option<&Release>,
    ) -> Vec<String> {
        let mode = limits.modes.current.as_ref();
        let warnings = [
            listed.is_none().then(|| {
                "the module's part number is unreadable or not in the catalog, so no datasheet \
                 roofs are recorded; the gate measures its own"
                    .to_owned()
            }),
            release.filter(|release| release.major < OLDEST_RELEASE).map(|release| {
                format!(
                    "Jetson Linux R{} is too old: rooftest needs JetPack 5 or later",
                    release.major
                )
            }),
            mode.is_none().then(|| {
                "the power mode cannot be read, so a profile from another mode may go unnoticed; \
                 in a container, mount /var/lib/nvpmodel and /etc/nvpmodel.conf"
                    .to_owned()
            }),
            self.gpu_clock_hz().is_none().then(|| {
                "the GPU's clock cannot be read under /sys/class/devfreq, so samples taken off \
                 its settled clock are not seen; lock it with `sudo jetson_clocks`"
                    .to_owned()
            }),
            mode.zip(limits.gpu_max_hz).and_then(|(mode, hz)| held_back(mode, listed, hz)),
        ];
        warnings.into_iter().flatten().collect()
    }
}

/// A mode's name does not fix the clocks: boards in MAXN_SUPER have stayed at 624.75 MHz.
fn held_back(mode: &PowerMode, listed: Option<&Spec>, max_hz: f64) -> Option<String> {
    let is_unlimited = mode.name.as_ref().is_some_and(|name| name.starts_with("MAXN"));
    let listed = listed.filter(|spec| is_unlimited || spec.mode().is_some());
    let due_hz = mode.gpu_limit_hz.or_else(|| Some(listed?.gpu_mhz()? * 1e6))?;
    (max_hz < due_hz * (1.0 - CLOCK_SLACK)).then(|| {
        format!(
            "power mode {} allows {} MHz, but the GPU is limited to {} MHz, and the memory may be \
             held back too; check the cooling and that the board was flashed for this mode",
            mode_name(mode),
            megahertz(due_hz),
            megahertz(max_hz),
        )
    })
}

fn datasheet_readings(spec: &Spec) -> impl Iterator<Item = (String, String)> {
    let peaks =
        spec.peaks().into_iter().map(|(unit, rate)| (format!("{unit}_gflop_s"), rate.get()));
    (peaks.chain([("bandwidth_gb_s".to_owned(), spec.bandwidth().get())]))
        .map(|(key, rate)| (format!("datasheet_{key}"), format!("{:.1}", rate / 1e9)))
}

fn known<'a>(
    entries: impl IntoIterator<Item = (&'a str, Option<String>)>,
) -> impl Iterator<Item = (String, String)> {
    entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)))
}

fn mode_name(mode: &PowerMode) -> String {
    mode.name.clone().unwrap_or_else(|| format!("id {}", mode.id))
}

fn megahertz(hz: f64) -> String {
    (hz / 1e6).to_string()
}
