//! Tables of C functions, looked up by name in a shared library.

use std::error::Error;
use std::path::Path;

use libloading::Library;

/// Opens the library for the rest of the process.
pub(crate) fn open(path: &Path) -> Result<&'static Library, String> {
    // SAFETY: the user named the folder, and these libraries do nothing unsound when they are loaded.
    match unsafe { Library::new(path) } {
        Ok(library) => Ok(Box::leak(Box::new(library))),
        Err(error) => {
            let cause = error.source().map_or(error.to_string(), ToString::to_string);
            Err(format!("{cause}; tests/benches/install-peers installs the peers"))
        }
    }
}

/// Declares a struct of function pointers, and `load`, which fills it from a file of a folder.
macro_rules! functions {
    ($table:ident in $file:literal { $(fn $name:ident($($argument:ty),*) $(-> $result:ty)?;)* }) => {
        #[allow(non_snake_case, reason = "the names are C's")]
        pub(crate) struct $table {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl $table {
            pub fn load(folder: &std::path::Path) -> Result<Self, String> {
                let library = $crate::backend::cpu::library::open(&folder.join($file))?;
                let missing = |name: &str| format!("{} has no function {name}", $file);
                Ok(Self {$(
                    // SAFETY: the signature is that of the library's header.
                    $name: *unsafe { library.get(stringify!($name)) }
                        .map_err(|_| missing(stringify!($name)))?,
                )*})
            }
        }
    };
}

pub(crate) use functions;
