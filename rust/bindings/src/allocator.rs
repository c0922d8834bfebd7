//! Small blocks come from mimalloc, and the rest from the system.
//!
//! A small fit makes thousands of tiny allocations, which the C library serves slowly. But mimalloc
//! keeps large blocks for a while after they are freed, which can double a fit's peak memory.

use std::alloc::{GlobalAlloc, Layout, System};

use mimalloc::MiMalloc;

const LARGE: usize = 4096;

struct BySize;

#[global_allocator]
static ALLOCATOR: BySize = BySize;

#[inline]
fn owner(layout: Layout) -> &'static dyn GlobalAlloc {
    if layout.size() < LARGE { &MiMalloc } else { &System }
}

// SAFETY: a block is freed with the layout that it was allocated with, and so by the same allocator. The
// default `realloc` allocates, copies and frees, which keeps that so.
unsafe impl GlobalAlloc for BySize {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { owner(layout).alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        unsafe { owner(layout).alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { owner(layout).dealloc(block, layout) }
    }
}
