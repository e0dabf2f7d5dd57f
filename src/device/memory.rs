//! How much of a device's main memory a process can get.

use std::fmt;

use crate::units::Bytes;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Memory {
    /// As the driver or the system reports it, which is less than the product's name says.
    pub total: Bytes,
    pub usable: Bytes,
    taken_by: Option<&'static str>,
}

impl Memory {
    /// From a datasheet, which may allow for the system and the runtime.
    pub(super) fn less_allowance(total: Bytes, allowance: Option<Bytes>) -> Self {
        let usable = Bytes::new(total.get().saturating_sub(allowance.unwrap_or_default().get()));
        Self {
            total,
            usable,
            taken_by: allowance.map(|_| "allowed for the system and the runtime"),
        }
    }

    /// From a live device, or the record of one.
    pub(super) fn as_found(total: Bytes, free: Option<Bytes>) -> Self {
        let usable = free.map_or(total, |free| free.min(total));
        Self { total, usable, taken_by: free.map(|_| "that was in use or past the cgroup's limit") }
    }
}

/// The figures that a verdict of "fits" rests on.
impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { total, usable, taken_by } = *self;
        let taken = Bytes::new(total.get() - usable.get());
        match taken_by {
            Some(by) => {
                write!(f, "the {usable} that a process can get ({total}, less {taken} {by})")
            }
            None => {
                write!(f, "the device's whole {total} (what the system takes of it is not known)")
            }
        }
    }
}
