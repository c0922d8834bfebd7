//! Runs the crate's work without the interpreter lock, on a pool that survives `fork`, and lets
//! Ctrl-C stop it.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use robbins::{Error, Monitor, parallel};

use crate::error::raise;

/// Work on fewer values than this ends before a sleeping thread would have been of use.
const SMALL: usize = 100_000;
/// The size of work that is always worth the threads, and long enough to be interrupted.
pub const LONG: usize = usize::MAX;
const POLL: Duration = Duration::from_millis(50);

/// How to run one call.
pub struct Job<'a> {
    /// `None` is every core, or `RAYON_NUM_THREADS`.
    pub threads: Option<usize>,
    /// Roughly how many values the call works on.
    pub size: usize,
    /// Called with the units of work done and planned, while the call lasts.
    pub progress: Option<&'a Py<PyAny>>,
}

/// The latest pool, unless it has another size or belongs to the parent of a forked process.
fn pool(_attached: Python<'_>, threads: Option<usize>) -> PyResult<Arc<ThreadPool>> {
    type Entry = (u32, Option<usize>, Arc<ThreadPool>);
    static LATEST: Mutex<Option<Entry>> = Mutex::new(None);
    let (mut latest, process) =
        (LATEST.lock().unwrap_or_else(PoisonError::into_inner), std::process::id());
    // A child has the parent's pool without its threads, so it may neither use it nor stop it.
    std::mem::forget(latest.take_if(|(owner, ..)| *owner != process));
    if let Some((_, _, pool)) = latest.as_ref().filter(|(_, size, _)| *size == threads) {
        return Ok(pool.clone());
    }
    let built = ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0)).build();
    let pool =
        built.map_err(|error| raise(Error::Input(format!("cannot start the threads: {error}"))))?;
    Ok(latest.insert((process, threads, Arc::new(pool))).2.clone())
}

impl Job<'_> {
    pub fn sized(threads: Option<usize>, size: usize) -> Self {
        Self { threads, size, progress: None }
    }

    pub fn run<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Monitor) -> robbins::Result<T> + Send,
    ) -> PyResult<T> {
        let monitor = &Monitor::default();
        if self.size < SMALL {
            return py
                .detach(|| parallel::serially(|| monitor.watch(|| work(monitor))))
                .map_err(raise);
        }
        let (sender, receiver) = mpsc::channel();
        let task = move || drop(sender.send(monitor.watch(|| work(monitor))));
        // Only the main thread sees signals, so this one waits and watches while others work.
        let wait = move || loop {
            match receiver.recv_timeout(POLL) {
                Ok(result) => return result.map_err(raise),
                Err(RecvTimeoutError::Disconnected) => return Err(raise(Error::Interrupted)),
                Err(RecvTimeoutError::Timeout) => {
                    self.watch(monitor).inspect_err(|_| monitor.cancel())?
                }
            }
        };
        if self.threads == Some(1) {
            // A thread of its own, so that calls from several Python threads run side by side.
            return py.detach(move || {
                std::thread::scope(|scope| {
                    scope.spawn(|| parallel::serially(task));
                    wait()
                })
            });
        }
        let pool = pool(py, self.threads)?;
        py.detach(move || {
            pool.in_place_scope(|scope| {
                scope.spawn(|_| task());
                wait()
            })
        })
    }

    fn watch(&self, monitor: &Monitor) -> PyResult<()> {
        Python::attach(|py| {
            py.check_signals()?;
            self.progress.map_or(Ok(()), |report| report.call1(py, monitor.progress()).map(drop))
        })
    }
}
