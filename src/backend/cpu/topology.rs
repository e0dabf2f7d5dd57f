//! The processor's name, cores and caches, as Linux describes them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use crate::device::Caches;
use crate::units::Bytes;

/// The first, second and third levels where the system lists no cache.
const ASSUMED_CACHE_BYTES: [usize; 3] = [32 << 10, 512 << 10, 32 << 20];

pub(crate) struct Topology {
    root: PathBuf,
    /// The allowed CPUs in the order of use: a thread of each core, then the cores' other threads.
    cpus: Vec<usize>,
    cores: usize,
}

impl Topology {
    pub fn new(root: &Path, allowed: Vec<usize>) -> Self {
        let mut topology = Self { root: root.to_owned(), cpus: Vec::new(), cores: 0 };
        let mut seen = BTreeSet::new();
        let mut cpus = allowed;
        // The fastest cores first. Of equals the last, since CPU 0 takes the most interrupts.
        cpus.sort_by_cached_key(|cpu| {
            let capacity = topology.read(*cpu, "cpu_capacity").and_then(|text| text.parse().ok());
            std::cmp::Reverse((capacity.unwrap_or(0u32), *cpu))
        });
        let (first, others): (Vec<usize>, Vec<usize>) = cpus.into_iter().partition(|cpu| {
            let core = topology.read(*cpu, "topology/thread_siblings_list");
            seen.insert(core.unwrap_or_else(|| cpu.to_string()))
        });
        topology.cores = first.len();
        topology.cpus = [first, others].concat();
        topology
    }

    pub fn cpus(&self) -> &[usize] {
        &self.cpus
    }

    pub fn cores(&self) -> usize {
        self.cores
    }

    pub fn name(&self) -> String {
        self.info("model name").unwrap_or_else(|| format!("{} CPU", std::env::consts::ARCH))
    }

    /// The data cache at each level, nearest first, that `cpus` have between them.
    pub fn cache_bytes(&self, cpus: &[usize]) -> Vec<usize> {
        let mut levels: BTreeMap<String, BTreeMap<String, usize>> = BTreeMap::new();
        for &cpu in cpus {
            for index in 0.. {
                let read = |file| self.read(cpu, &format!("cache/index{index}/{file}"));
                let Some(level) = read("level") else { break };
                let holds_data = read("type").is_none_or(|kind| kind != "Instruction");
                if let (true, Some(bytes)) = (holds_data, read("size").and_then(size_in_bytes)) {
                    let sharers = read("shared_cpu_list").unwrap_or_else(|| cpu.to_string());
                    levels.entry(level).or_default().insert(sharers, bytes);
                }
            }
        }
        if levels.is_empty() {
            let [first, second, third] = ASSUMED_CACHE_BYTES;
            return vec![first * cpus.len(), second * cpus.len(), third];
        }
        levels.values().map(|caches| caches.values().sum()).collect()
    }

    /// Each thread's part of the nearest levels.
    pub fn caches(&self, cpus: &[usize]) -> Caches {
        let levels = self.cache_bytes(cpus);
        let each =
            |level: usize| Bytes::new((levels[level.min(levels.len() - 1)] / cpus.len()) as u64);
        Caches { l1_bytes: each(0), l2_bytes: each(1) }
    }

    /// The maker's numbers for the design. Virtual machines give many designs one name.
    pub fn model(&self) -> Option<String> {
        const KEYS: [&str; 5] = ["vendor_id", "cpu family", "model", "CPU implementer", "CPU part"];
        let numbers = Vec::from_iter(KEYS.into_iter().filter_map(|key| self.info(key)));
        (!numbers.is_empty()).then(|| numbers.join(" "))
    }

    fn info(&self, key: &str) -> Option<String> {
        let info = fs::read_to_string(self.root.join("proc/cpuinfo")).ok()?;
        let mut entries = info.lines().filter_map(|line| line.split_once(':'));
        entries.find(|(own, _)| own.trim() == key).map(|(_, value)| value.trim().to_owned())
    }

    /// One of a CPU's files, such as `cpufreq/scaling_governor`.
    pub fn read(&self, cpu: usize, file: &str) -> Option<String> {
        let path = self.root.join(format!("sys/devices/system/cpu/cpu{cpu}/{file}"));
        fs::read_to_string(path).ok().map(|text| text.trim().to_owned())
    }
}

fn size_in_bytes(text: String) -> Option<usize> {
    let kibibytes: usize = text.strip_suffix('K')?.parse().ok()?;
    kibibytes.checked_mul(1024).filter(|bytes| *bytes > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two cores of two threads each, under one third-level cache.
    fn two_cores() -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for cpu in 0..4 {
            let write = |file: &str, text: &str| {
                let path = root.path().join(format!("sys/devices/system/cpu/cpu{cpu}/{file}"));
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, format!("{text}\n")).unwrap();
            };
            let core = ["0-1", "2-3"][cpu / 2];
            write("topology/thread_siblings_list", core);
            let caches = [
                ["1", "Data", "48K", core],
                ["1", "Instruction", "32K", core],
                ["2", "Unified", "1024K", core],
                ["3", "Unified", "8192K", "0-3"],
            ];
            for (index, values) in caches.iter().enumerate() {
                for (file, text) in ["level", "type", "size", "shared_cpu_list"].iter().zip(values)
                {
                    write(&format!("cache/index{index}/{file}"), text);
                }
            }
        }
        root
    }

    #[test]
    fn every_core_is_used_before_any_second_thread() {
        let root = two_cores();
        let topology = Topology::new(root.path(), vec![0, 1, 2, 3]);
        assert_eq!((topology.cpus(), topology.cores()), (&[3, 1, 2, 0][..], 2));
        assert_eq!(Topology::new(root.path(), vec![2, 3]).cores(), 1);
    }

    #[test]
    fn a_shared_cache_counts_once() {
        let root = two_cores();
        let topology = Topology::new(root.path(), vec![0, 1, 2, 3]);
        assert_eq!(topology.cache_bytes(&[3, 2]), [48 << 10, 1 << 20, 8 << 20]);
        assert_eq!(topology.cache_bytes(&[3, 1]), [96 << 10, 2 << 20, 8 << 20]);
    }

    #[test]
    fn a_system_that_says_nothing_gets_usual_sizes() {
        let root = tempfile::tempdir().unwrap();
        let topology = Topology::new(root.path(), vec![0, 1]);
        assert_eq!(topology.cores(), 2);
        assert_eq!(topology.cache_bytes(&[0, 1]), [64 << 10, 1 << 20, 32 << 20]);
    }
}
