//! Aligned memory, every page of it written, on huge pages where it is large.

use std::alloc::{Layout, alloc, dealloc};
use std::ptr::NonNull;

use super::isa::LINE_BYTES;
use super::system::prefer_huge_pages;
use crate::error::{Error, Result};
use crate::units::Bytes;

const HUGE_PAGE_BYTES: usize = 2 << 20;

pub(crate) struct Buffer {
    start: NonNull<u8>,
    layout: Layout,
}

impl Buffer {
    /// At least a line long, and aligned to one.
    pub fn filled(bytes: usize, byte: u8) -> Result<Self> {
        let huge = bytes >= HUGE_PAGE_BYTES;
        let refused = || Error::input(format!("cannot allocate {}", Bytes::new(bytes as u64)));
        let alignment = if huge { HUGE_PAGE_BYTES } else { LINE_BYTES };
        let layout = Layout::from_size_align(bytes.max(LINE_BYTES), alignment);
        let layout = layout.map_err(|_| refused())?;
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc(layout) }).ok_or_else(refused)?;
        if huge {
            prefer_huge_pages(start.as_ptr(), bytes);
        }
        // SAFETY: this is the allocation's own size.
        unsafe { start.write_bytes(byte, layout.size()) };
        Ok(Self { start, layout })
    }

    pub fn len(&self) -> usize {
        self.layout.size()
    }

    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: every byte was written, and programs hold its pointer only during a call.
        unsafe { std::slice::from_raw_parts_mut(self.start(), self.len()) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout.
        unsafe { dealloc(self.start(), self.layout) }
    }
}
