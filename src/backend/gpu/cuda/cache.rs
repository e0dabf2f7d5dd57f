//! Compiles programs side by side, and keeps the results on disk for the next run.

use std::hash::Hasher;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fs, thread};

use super::nvrtc::Compiler;
use crate::backend::gpu::program::{GpuProgram, source_digest};
use crate::backend::host_memory;
use crate::error::Result;
use crate::file::write_whole;

/// Well above what one compilation takes, so that a 4 GB board is not pushed into swap.
const BYTES_PER_COMPILER: u64 = 400 << 20;

/// The image of each program, in order.
pub(super) fn images(compiler: &Compiler, programs: &[&GpuProgram]) -> Result<Vec<Vec<u8>>> {
    let folder = folder();
    let image = |program: &GpuProgram| {
        let key = format!("{compiler} {:x}\n{}", source_digest(), compiler.source(program));
        let name = format!("{}-{:016x}", program.entry, digest(key.as_bytes()));
        cached(folder.as_ref().map(|folder| folder.join(name)).as_deref(), || {
            Ok(compiler.compile(program, &[])?.0)
        })
    };
    let results: Vec<OnceLock<Result<Vec<u8>>>> =
        programs.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let workers = thread::available_parallelism()
        .map_or(1, usize::from)
        .min((host_memory::available().get() / BYTES_PER_COMPILER).max(1) as usize);
    thread::scope(|scope| {
        for _ in 0..workers.min(programs.len()) {
            scope.spawn(|| {
                loop {
                    let index = next.fetch_add(1, Ordering::Relaxed);
                    let Some(program) = programs.get(index) else { break };
                    results[index].get_or_init(|| image(program));
                }
            });
        }
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}

fn folder() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
    let caches = || variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    Some(variable("ROOFTEST_CACHE").or_else(|| Some(caches()?.join("rooftest")))?.join("cuda"))
}

fn digest(bytes: &[u8]) -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(bytes);
    hasher.finish()
}

/// A stored image ends with its digest, because the driver may crash on a damaged one. A cache
/// that cannot be read or written only costs time.
fn cached(path: Option<&Path>, compile: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    let Some(path) = path else { return compile() };
    if let Ok(stored) = fs::read(path)
        && let Some((image, check)) = stored.split_last_chunk()
        && digest(image).to_le_bytes() == *check
    {
        return Ok(image.to_vec());
    }
    let image = compile()?;
    let _ = path.parent().map(fs::create_dir_all);
    let _ = write_whole(path, &[&image[..], &digest(&image).to_le_bytes()].concat());
    Ok(image)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_compiled_once_unless_its_file_is_damaged() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/image");
        let fetch = |fresh: &[u8]| cached(Some(&path), || Ok(fresh.to_vec())).unwrap();
        assert_eq!(fetch(b"first"), b"first");
        assert_eq!(fetch(b"second"), b"first");
        fs::write(&path, &fs::read(&path).unwrap()[1..]).unwrap();
        assert_eq!(fetch(b"third"), b"third");
    }

    #[test]
    fn a_cache_that_cannot_be_written_is_no_error() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let image = cached(Some(&file.path().join("image")), || Ok(b"fresh".to_vec()));
        assert_eq!(image.unwrap(), b"fresh");
    }
}
