//! How a command ends. Scripts depend on these codes.

use std::process::ExitCode;

use rooftest::ErrorKind;

pub type Result<T = Exit> = std::result::Result<T, Failure>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Passed = 0,
    Failed = 1,
    /// clap ends with this code too.
    BadInput = 2,
    NoVerdict = 3,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// What stopped a command.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Library(#[from] rooftest::Error),
    #[error("ROOFTEST_REQUIRE names {0}: {1}")]
    Required(String, rooftest::Error),
    /// Arguments that are each valid and do not go together.
    #[error("{0}")]
    Usage(String),
    #[error("standard output cannot be written: {0}")]
    Output(std::io::Error),
}

impl Failure {
    pub fn exit(&self) -> Exit {
        match self {
            Failure::Library(error) | Failure::Required(_, error) => match error.kind() {
                ErrorKind::Input => Exit::BadInput,
                ErrorKind::Unavailable => Exit::NoVerdict,
                _ => Exit::Failed,
            },
            Failure::Usage(_) | Failure::Output(_) => Exit::BadInput,
        }
    }
}
