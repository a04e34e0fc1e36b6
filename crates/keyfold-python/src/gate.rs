//! The one way into the extension, and the one way out to Python. All else keeps to these rules.
//!
//! - **The GIL.** Work runs without it, inside [`Gate::enter`], and reaches Python only through
//!   [`Line::call`]. A reader of our streams may have dropped the GIL behind PyO3's back, so what it
//!   calls starts with [`from_outside`].
//! - **Threads.** Calls on one object take turns, first come first served.
//! - **Re-entry.** A callback cannot wait for the call that it is part of, so that is refused.
//! - **Signals** are handled while a call waits and whenever work reports progress. An exception
//!   from a handler or a callback cancels the work, and is raised by that same call.
//! - **Another library's reader** can raise only its own errors, and would take an early end for
//!   the whole answer. So Ctrl-C stays pending, and Python raises it when that reader returns.
//! - **Fork.** A child goes on with what no thread was using, on one thread. The rest is refused.
//!   The line is locked only under the GIL, so a fork never finds it locked.
//! - **Garbage.** Rust holds the callbacks only during a call. Between calls Python's collector sees
//!   every reference to them.

#![expect(unsafe_code, reason = "PyO3 has no way to distrust its own count of the GIL")]

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread, ThreadId};
use std::time::Duration;

use keyfold::Error;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::ffi;
use pyo3::prelude::*;

use crate::errors::{detached, exception};

const SIGNAL_PERIOD: Duration = Duration::from_millis(50);

/// Who makes a call.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Caller {
    #[default]
    Python,
    /// Another library, through Arrow's C stream interface.
    Reader,
}

/// Leads from the work of a call back to Python.
#[derive(Clone, Default)]
pub struct Line(Arc<Mutex<Calls>>);

#[derive(Default)]
struct Calls {
    /// The thread whose turn it is and those that wait, each with its process.
    queue: VecDeque<(Thread, u32)>,
    in_callbacks: Vec<ThreadId>,
    current: Call,
}

#[derive(Default)]
struct Call {
    caller: Caller,
    /// The package's `Question`, which has the callbacks.
    question: Option<Py<PyAny>>,
    raised: Option<PyErr>,
    is_interrupted: bool,
}

impl Line {
    fn calls(&self, _: Python<'_>) -> MutexGuard<'_, Calls> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_for_turn(&self, py: Python<'_>, caller: Caller) -> PyResult<()> {
        let (me, process) = (thread::current(), std::process::id());
        let mut calls = self.calls(py);
        let refusal = if calls.queue.iter().any(|(_, theirs)| *theirs != process) {
            Some("this was in use when the process forked, so the child's copy is incomplete")
        } else if calls.queue.iter().any(|(thread, _)| thread.id() == me.id())
            || calls.in_callbacks.contains(&me.id())
        {
            Some("this is in use by the call that this code runs inside")
        } else {
            calls.queue.push_back((me.clone(), process));
            None
        };
        drop(calls);
        refusal.map_or(Ok(()), |why| Err(exception(py, "Error", why)))?;
        while self.calls(py).queue[0].0.id() != me.id() {
            py.detach(|| thread::park_timeout(SIGNAL_PERIOD));
            if caller == Caller::Python {
                py.check_signals().inspect_err(|_| self.leave(py))?;
            }
        }
        Ok(())
    }

    fn leave(&self, py: Python<'_>) {
        let queue = &mut self.calls(py).queue;
        queue.retain(|(thread, _)| thread.id() != thread::current().id());
        queue.front().inspect(|(next, _)| next.unpark());
    }

    /// Runs a callback with the question, from any thread. `None` if the work is to be cancelled.
    pub fn call<R: Default>(
        &self,
        callback: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<R>,
    ) -> Option<R> {
        let run = |py: Python<'_>| {
            let me = thread::current().id();
            let mut calls = self.calls(py);
            let Call { caller, question, raised: None, .. } = &calls.current else { return None };
            let (caller, question) = (*caller, question.as_ref()?.bind(py).clone());
            calls.in_callbacks.push(me);
            drop(calls);
            let signals = if caller == Caller::Python { py.check_signals() } else { Ok(()) };
            let outcome = signals.and_then(|()| callback(&question));
            let is_interrupt = outcome
                .as_ref()
                .is_err_and(|error| error.is_instance_of::<PyKeyboardInterrupt>(py));
            let mut calls = self.calls(py);
            calls.in_callbacks.retain(|thread| *thread != me);
            if is_interrupt && caller == Caller::Reader {
                calls.current.is_interrupted = true;
                return Some(R::default());
            }
            if calls.current.raised.is_some() {
                return None;
            }
            outcome.map_err(|error| calls.current.raised = Some(error)).ok()
        };
        Python::try_attach(run).flatten()
    }
}

/// A value that calls take turns on.
pub struct Gate<T> {
    value: Mutex<T>,
    pub line: Line,
    pub question: Py<PyAny>,
}

impl<T: Send> Gate<T> {
    pub fn new(value: T, line: Line, question: Py<PyAny>) -> Self {
        Self { value: Mutex::new(value), line, question }
    }

    /// A gate for what our value has ended in, which has the same callbacks.
    pub fn passed_on<U: Send>(&self, py: Python<'_>, value: U) -> Gate<U> {
        Gate::new(value, self.line.clone(), self.question.clone_ref(py))
    }

    pub fn enter<R: Send>(
        &self,
        py: Python<'_>,
        caller: Caller,
        work: impl FnOnce(&mut T) -> keyfold::Result<R> + Send,
    ) -> PyResult<R> {
        self.line.wait_for_turn(py, caller)?;
        let question = Some(self.question.clone_ref(py));
        self.line.calls(py).current = Call { caller, question, ..Call::default() };
        let outcome = detached(py, || work(&mut *self.value.lock().map_err(|_| Error::Poisoned)?));
        let call = std::mem::take(&mut self.line.calls(py).current);
        self.line.leave(py);
        crate::allocator::tidy_later();
        if call.is_interrupted {
            // SAFETY: it only marks SIGINT as pending, and may be called at any time.
            unsafe { ffi::PyErr_SetInterrupt() };
        }
        call.raised.map_or(outcome, Err)
    }
}

/// Runs what another library calls, with or without the GIL. `None` if Python has shut down.
pub fn from_outside<R>(work: impl FnOnce(Python<'_>) -> R) -> Option<R> {
    // SAFETY: the interpreter is running, `Ensure` is right whether or not this thread has the GIL,
    // and its state goes back to `Release` on the same thread. A panic aborts at the C boundary.
    unsafe {
        (ffi::Py_IsInitialized() != 0).then(|| {
            let state = ffi::PyGILState_Ensure();
            let result = Python::attach(work);
            ffi::PyGILState_Release(state);
            result
        })
    }
}
