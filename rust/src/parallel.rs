//! All use of threads, and the way to watch or stop long work.
//!
//! Work runs in whichever rayon pool the caller is in. Results come back in the order of their
//! inputs and are never reduced by rayon, so no answer depends on the number of threads.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use rayon::prelude::*;

use crate::error::guarded;
use crate::{Error, Result};

/// Set when a call is cancelled.
type Flag = Option<Arc<AtomicBool>>;

thread_local! {
    static SERIAL: Cell<bool> = const { Cell::new(false) };
    static WATCHED: RefCell<Flag> = const { RefCell::new(None) };
}

/// Unwinds to [`Monitor::watch`] if the call that this thread works for has been cancelled.
pub(crate) fn poll() {
    if WATCHED.with_borrow(|flag| flag.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed))) {
        std::panic::resume_unwind(Box::new(Error::Interrupted));
    }
}

fn under<R>(flag: Flag, work: impl FnOnce() -> R) -> R {
    struct Restore(Flag);
    impl Drop for Restore {
        fn drop(&mut self) {
            WATCHED.set(self.0.take());
        }
    }
    let _restore = Restore(WATCHED.replace(flag));
    poll();
    work()
}

/// `work`, for another thread to do on behalf of this thread's call.
fn delegated<T, R>(work: impl Fn(T) -> R + Sync + Send) -> impl Fn(T) -> R + Sync + Send {
    let flag = WATCHED.with_borrow(Flag::clone);
    move |item| under(flag.clone(), || work(item))
}

/// Runs `work` on this thread alone, without touching any rayon pool.
pub fn serially<R>(work: impl FnOnce() -> R) -> R {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            SERIAL.set(self.0);
        }
    }
    let _restore = Restore(SERIAL.replace(true));
    work()
}

/// How many threads [`map`] would use from here.
pub(crate) fn threads() -> usize {
    if SERIAL.get() { 1 } else { rayon::current_num_threads() }
}

/// Applies `work` to every item, in parallel where there are threads, and keeps the order.
pub(crate) fn map<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync + Send,
) -> Vec<R> {
    let items: Vec<T> = items.into_iter().collect();
    if items.len() < 2 || threads() < 2 {
        items.into_iter().inspect(|_| poll()).map(work).collect()
    } else {
        items.into_par_iter().map(delegated(work)).collect()
    }
}

/// As [`map`], or else the first error.
pub(crate) fn try_map<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<R> + Sync + Send,
) -> Result<Vec<R>> {
    map(items, work).into_iter().collect()
}

/// As [`map`] for long tasks, which are dealt out singly. Threads go to the work within a task only
/// when the tasks cannot keep them all busy.
pub(crate) fn map_outer<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync + Send,
) -> Vec<R> {
    let items = Vec::from_iter(items);
    match threads() {
        threads if threads > items.len() || threads < 2 => map(items, work),
        _ => {
            let alone = delegated(|item| serially(|| work(item)));
            items.into_par_iter().with_max_len(1).map(alone).collect()
        }
    }
}

/// Applies `work` to every item in place, without allocating.
pub(crate) fn for_each<T: Send>(items: &mut [T], work: impl Fn(&mut T) + Sync + Send) {
    if items.len() < 2 || threads() < 2 {
        for item in items {
            poll();
            work(item);
        }
    } else {
        items.par_iter_mut().for_each(delegated(work));
    }
}

/// The rows of a long column that make one task.
pub(crate) const PIECE: usize = 1 << 15;

/// Applies `work` to each piece of a column of this `length`, and keeps the order.
pub(crate) fn map_pieces<R: Send>(
    length: usize,
    work: impl Fn(Range<usize>) -> R + Sync + Send,
) -> Vec<R> {
    map((0..length).step_by(PIECE), |first| work(first..length.min(first + PIECE)))
}

/// Lets another thread follow a long call, or cancel it.
#[derive(Debug, Default)]
pub struct Monitor {
    cancelled: Arc<AtomicBool>,
    done: AtomicU64,
    planned: AtomicU64,
}

impl Monitor {
    /// Makes the watched call return [`Error::Interrupted`] soon.
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    /// Runs `work`, in which even the calls that take no monitor, such as building a model, stop
    /// when this one is cancelled. They do so by unwinding. A panic becomes an error.
    pub fn watch<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        guarded(|| under(Some(self.cancelled.clone()), work))
    }

    /// The units of work done so far, and those planned.
    pub fn progress(&self) -> (u64, u64) {
        (self.done.load(Ordering::Relaxed), self.planned.load(Ordering::Relaxed))
    }

    /// A monitor for the parts of a call: it is cancelled with this one, and adds no progress to it.
    pub(crate) fn silent(&self) -> Self {
        Self { cancelled: self.cancelled.clone(), ..Self::default() }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.cancelled.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    pub(crate) fn plan(&self, units: usize) {
        self.planned.fetch_add(units as u64, Ordering::Relaxed);
    }

    pub(crate) fn advance(&self, units: usize) {
        self.done.fetch_add(units as u64, Ordering::Relaxed);
    }
}
