//! Baselines that are found by convention, and the candidates that runs leave for them.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use super::figure::DRIFT_TOLERANCE;
use super::{Baseline, Identity};
use crate::error::{Error, Result};
use crate::file::Turn;
use crate::gate::{Answer, CaseResult, Run};

/// Of one device. More would not make a better median.
const MOST_CANDIDATES: usize = 10;

/// A folder of reviewed baselines with a file for each device, which works like one of snapshots.
///
/// A run only reads it. What differs from it is left as a candidate among the run's records, and
/// [`Baselines::accept`] takes that in.
#[derive(Debug, Clone, PartialEq)]
pub struct Baselines {
    folder: PathBuf,
    candidates: PathBuf,
}

impl Baselines {
    /// Where they are kept, from the root of a repository.
    pub const FOLDER: &str = "fixtures/baselines";

    /// The baselines in `folder`, with their candidates under `records`. Neither need exist yet.
    pub fn new(folder: impl Into<PathBuf>, records: impl AsRef<Path>) -> Self {
        Self { folder: folder.into(), candidates: records.as_ref().join("candidates") }
    }

    /// All its files as one baseline. A device is known by what its file says, not by the file's name.
    pub fn load(&self) -> Result<Baseline> {
        let mut all = Baseline::new();
        let mut origins: Vec<PathBuf> = Vec::new();
        for (path, baseline) in self.files()? {
            for one in baseline.devices {
                if let Some(at) = all.devices.iter().position(|known| known.device == one.device) {
                    let (first, second) = (origins[at].display(), path.display());
                    return Err(Error::input(format!(
                        "{first} and {second} are both of {}; keep one",
                        one.device
                    )));
                }
                origins.push(path.clone());
                all.devices.push(one);
            }
        }
        Ok(all)
    }

    /// Keeps the run as a candidate if it has anything to accept, and says whether it did. It joins
    /// the earlier ones of the same program. Those of another build go, and so do all of them once a run
    /// agrees with the baseline. A run that fails its health check changes nothing.
    pub fn leave_candidate(&self, run: &Run) -> Result<bool> {
        if run.questions().health() == Answer::Failed {
            return Ok(false);
        }
        let folder = self.candidates.join(Identity::of(&run.device).file_stem());
        let (build, earlier) = (build_stamp(), paths_in(&folder, &["json"])?);
        let is_new =
            |case: &CaseResult| case.is_reviewable() && case.baseline_roof_fraction.is_none();
        let is_faster = |case: &CaseResult| {
            let shares = case.unshared_roof_fraction.zip(case.baseline_roof_fraction);
            shares.is_some_and(|(now, then)| now > then * (1.0 + DRIFT_TOLERANCE))
        };
        let has_news = run.questions().drift() > Answer::Passed
            || run
                .cases()
                .iter()
                .any(|case| is_new(case) || is_faster(case) || case.only_mispredicted);
        let is_candidate =
            has_news && Baseline::new().accept_with_misses(std::slice::from_ref(run)).is_ok();
        if has_news && !is_candidate || !has_news && run.questions().drift() != Answer::Passed {
            return Ok(false);
        }
        let number = |path: &PathBuf| {
            path.file_stem()?.to_str()?.strip_prefix(&build)?.parse::<usize>().ok()
        };
        let next = earlier.iter().filter_map(number).max().map_or(1, |last| last + 1);
        let is_kept = |path: &PathBuf| {
            is_candidate && number(path).is_some_and(|own| own + MOST_CANDIDATES > next)
        };
        earlier.iter().filter(|path| !is_kept(path)).try_for_each(|path| remove(path))?;
        if is_candidate {
            make_folder(&folder)?;
            run.save(folder.join(format!("{build}{next:04}.json")))?;
        }
        Ok(is_candidate)
    }

    /// The records that runs have left, of every device.
    pub fn candidates(&self) -> Result<Vec<PathBuf>> {
        let devices = entries_of(&self.candidates)?.into_iter().filter(|path| path.is_dir());
        Ok(devices.map(|folder| paths_in(&folder, &["json"])).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Removes these, as once they have been accepted. Those that were left since stay.
    pub fn remove_candidates(&self, accepted: &[PathBuf]) -> Result<()> {
        let mut own = accepted.iter().filter(|path| path.starts_with(&self.candidates));
        own.try_for_each(|path| remove(path))
    }

    /// Takes the runs into their devices' files by `accept`, which is [`Baseline::accept`] or
    /// [`Baseline::accept_with_misses`]. Returns a line for each change, and the files that it wrote.
    /// Other processes that do the same wait their turn.
    pub fn accept(
        &self,
        runs: &[Run],
        accept: fn(&mut Baseline, &[Run]) -> Result<Vec<String>>,
    ) -> Result<(Vec<String>, Vec<PathBuf>)> {
        // Runs that cannot be accepted leave no folder behind.
        accept(&mut Baseline::new(), runs)?;
        make_folder(&self.folder)?;
        let _turn = Turn::in_folder(&self.folder)?;
        self.load()?;
        let before = self.files()?;
        let (mut files, mut changes) = (before.clone(), Vec::new());
        for (device, runs) in super::accept::by_device(runs) {
            let exactly = files
                .iter()
                .position(|(_, one)| one.devices.iter().any(|own| own.device == device));
            let known = exactly
                .or_else(|| files.iter().position(|(_, one)| one.position(&device).is_some()));
            let at = known.unwrap_or_else(|| {
                // A file of that name may hold another device, and then gains this one.
                let path = self.folder.join(device.file_stem() + ".yaml");
                files.iter().position(|(own, _)| *own == path).unwrap_or_else(|| {
                    files.push((path, Baseline::new()));
                    files.len() - 1
                })
            });
            changes.extend(accept(&mut files[at].1, &Vec::from_iter(runs.into_iter().cloned()))?);
        }
        files.retain(|file| !before.contains(file));
        files.iter().try_for_each(|(path, baseline)| baseline.save(path))?;
        Ok((changes, files.into_iter().map(|(path, _)| path).collect()))
    }

    fn files(&self) -> Result<Vec<(PathBuf, Baseline)>> {
        let load = |path: PathBuf| Ok((path.clone(), Baseline::load(path)?));
        paths_in(&self.folder, &["yaml", "yml"])?.into_iter().map(load).collect()
    }
}

/// Tells this program from an earlier build of it, whose kernels may have been others.
fn build_stamp() -> String {
    let built = std::env::current_exe().and_then(|path| path.metadata()?.modified());
    let since = built.ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    format!("{:x}-", since.unwrap_or_default().as_secs())
}

/// In the order of their names. A folder that is not there has none.
fn entries_of(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = match paths {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        other => other.map_err(|error| {
            Error::input(format!("{}: cannot be read: {error}", folder.display()))
        })?,
    };
    paths.sort();
    Ok(paths)
}

/// Hidden files are left out: editors and macOS put their own beside a user's.
fn paths_in(folder: &Path, extensions: &[&str]) -> Result<Vec<PathBuf>> {
    let is_wanted = |path: &PathBuf| {
        let is_hidden =
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        !is_hidden
            && path
                .extension()
                .is_some_and(|own| extensions.iter().any(|one| own.eq_ignore_ascii_case(one)))
    };
    Ok(entries_of(folder)?.into_iter().filter(is_wanted).collect())
}

fn make_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)
        .map_err(|error| Error::input(format!("{}: cannot be made: {error}", folder.display())))
}

/// Another process may have been first.
fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(Error::input(format!("{}: cannot be removed: {error}", path.display())))
        }
        _ => Ok(()),
    }
}
